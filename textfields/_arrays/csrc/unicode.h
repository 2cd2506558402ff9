/* What the kernel knows of characters. It asks the running Python, a page of 256 at a time, so that
   one build agrees with every version's idea of Unicode. */
#pragma once

#include "utf8.h"

enum { SPACE = 1, WORD = 2, CASED = 4, CASE_IGNORABLE = 8 };

typedef struct {
    char bytes[6];
    uint8_t size;
} Spelling;

typedef struct {
    Spelling utf8[2]; /* as it is, and in lowercase */
    uint8_t flags, unused;
} Character;

static PyObject *describe_page; /* page number -> the bytes of 256 Characters */
static Character *pages[0x1100];

/* NULL, with an exception set, if Python fails. The caller need not hold the GIL. */
static Character *load_page(uint32_t number) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes = PyObject_CallFunction(describe_page, "I", number);
    const size_t size = 256 * sizeof(Character);
    if (bytes && !pages[number] && PyBytes_Size(bytes) == (Py_ssize_t)size) {
        Character *page = malloc(size);
        if (page)
            __atomic_store_n(&pages[number], memcpy(page, PyBytes_AsString(bytes), size), __ATOMIC_RELEASE);
    }
    Character *page = bytes ? pages[number] : NULL;
    Py_XDECREF(bytes);
    PyGILState_Release(gil);
    return page;
}

ALWAYS_INLINE const Character *character_of(Py_UCS4 code) {
    Character *page = __atomic_load_n(&pages[code >> 8], __ATOMIC_ACQUIRE);
    if (RARELY(!page) && !(page = load_page(code >> 8))) return NULL;
    return &page[code & 0xFF];
}

/* A text is bytes of UTF-8, or if it is `wide`, an array of code points. This gives one of either. */
ALWAYS_INLINE Py_UCS4 unit_at(const void *text, bool wide, size_t at) {
    return wide ? ((const Py_UCS4 *)text)[at] : ((const uint8_t *)text)[at];
}

/* The character that starts at `*at`, which moves past it. */
ALWAYS_INLINE Py_UCS4 take_character(const void *text, bool wide, size_t *at) {
    Py_UCS4 unit = unit_at(text, wide, *at);
    return wide || unit < 0x80 ? (++*at, unit) : decode_character(text, at);
}

/* Whether the nearest character that case does not ignore, going from `at` by `step`, has case.
   The search ends with the text, and at a character without the `needed` flags. -1 on failure. */
static int meets_cased(const void *text, bool wide, size_t size, size_t at, int step, int needed) {
    for (at += (size_t)step; at < size; at += (size_t)step) {
        if (!wide && is_continuation(((const char *)text)[at])) continue;
        const Character *character = character_of(take_character(text, wide, &(size_t){at}));
        if (!character) return -1;
        if ((character->flags & needed) != needed) break;
        if (!(character->flags & CASE_IGNORABLE)) return (character->flags & CASED) != 0;
    }
    return 0;
}

/* Capital sigma is the one letter whose lowercase depends on its neighbours. -1 on failure. */
static int is_final_sigma(const void *text, bool wide, size_t size, size_t at, int needed) {
    int before = meets_cased(text, wide, size, at, -1, needed);
    if (before <= 0) return before;
    int after = meets_cased(text, wide, size, at, 1, needed);
    return after < 0 ? after : !after;
}
