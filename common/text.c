#include "common/text.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The length of the printable character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};
    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7f;
    const size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4)
        return 0;
    uint32_t point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    const int surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

char *text_printable(char *out, size_t out_size, const char *text)
{
    size_t used = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        const size_t length = printable_length(at);
        const size_t written = length ? length : 4;
        if (used + written >= out_size)
            break;
        if (length)
            memcpy(out + used, at, length);
        else
            snprintf(out + used, 5, "\\x%02x", *at);
        used += written;
        at += length ? length : 1;
    }
    out[used] = '\0';
    return out;
}
