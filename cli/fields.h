/* Reading JSON, where what is missing or of another type counts as empty or zero. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <string.h>

static inline const char *text_of(const json_t *value)
{
    const char *text = json_string_value(value);
    return text ? text : "";
}

static inline const char *text_at(const json_t *array, size_t index)
{
    return text_of(json_array_get(array, index));
}

static inline const char *field_text(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

static inline bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

static inline double field_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline long long field_count(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_real(value) ? (long long)json_real_value(value) : json_integer_value(value);
}

static inline bool field_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}
