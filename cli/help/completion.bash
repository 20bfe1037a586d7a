# shellcheck shell=bash
# Completion for inspan. Commands and options come from its --help, so they are never out of date.

_inspan_offer() {
    local word
    for word in "${@:2}"; do
        [[ $word != "$1"* ]] || COMPREPLY+=("$word")
    done
}

# Only what is at hand: asking a cluster could take seconds.
_inspan_offer_jobs() {
    local store name
    _inspan_offer "$1" last
    for store in *.inspan; do
        printf -v name %q "${store%.inspan}"
        [[ ! -d $store ]] || _inspan_offer "$1" "$name"
    done
}

_inspan_offer_value() {
    local current=$1 option=$2 value=$3
    case $option:$value in
    *:JOB | --name:*) _inspan_offer_jobs "$current" ;;
    --on-error:*) _inspan_offer "$current" continue stop ignore ;;
    --within:*) _inspan_offer "$current" l2 l3 numa socket ;;
    --opencl-devices:*) _inspan_offer "$current" gpu all none ;;
    --table:FORMAT) _inspan_offer "$current" csv ;;
    *:DIR) compopt -o dirnames 2>/dev/null ;;
    *:FILE | *:PATTERN) compopt -o default 2>/dev/null ;;
    esac
}

_inspan_offer_own() {
    local current=$1 previous=$2 help line options=()
    local option='^ +(-(.), )?(--[a-z-]+)([= ]([^ ]+))?'
    help=$("${COMP_WORDS[0]/#\~/$HOME}" "${COMP_WORDS[1]}" --help 2>/dev/null)
    while IFS= read -r line; do
        [[ $line =~ $option ]] || continue
        options+=("${BASH_REMATCH[3]}")
        if [[ ${BASH_REMATCH[5]} && ($previous == "${BASH_REMATCH[3]}" ||
            $previous == "-${BASH_REMATCH[2]}") ]]; then
            _inspan_offer_value "$current" "${BASH_REMATCH[3]}" "${BASH_REMATCH[5]}"
            return
        fi
    done <<<"$help"
    if [[ $current != -* && ${help%%$'\n'*} == *JOB* ]]; then
        _inspan_offer_jobs "$current"
    else
        _inspan_offer "$current" "${options[@]}"
    fi
}

_inspan() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} commands place
    COMPREPLY=()
    if ((COMP_CWORD == 1)) || [[ $previous == help && $COMP_CWORD == 2 ]]; then
        mapfile -t commands < <("${COMP_WORDS[0]/#\~/$HOME}" --help 2>/dev/null |
            sed -n 's/^  \([a-z]*\) .*/\1/p')
        _inspan_offer "$current" "${commands[@]}" help --help --version
        return
    fi
    for ((place = 2; place < COMP_CWORD; place++)); do
        [[ ${COMP_WORDS[place]} == -- ]] || continue
        if [[ $((place + 1)) == "$COMP_CWORD" && $current != */* ]]; then
            mapfile -t COMPREPLY < <(compgen -c -- "$current")
        fi
        compopt -o default 2>/dev/null
        return 0
    done
    # Bash splits --option=value into three words.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    _inspan_offer_own "${current#=}" "$previous"
    return 0
}

complete -F _inspan inspan
