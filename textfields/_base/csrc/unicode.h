/* What the kernel knows of characters. It asks the running Python, a page of 256 at a time, so that
   one build agrees with every version's idea of Unicode. */
#pragma once

#include "common.h"

enum { SPACE = 1, WORD = 2, CASED = 4, CASE_IGNORABLE = 8 };

typedef struct {
    char lower[6];
    uint8_t lower_size, flags;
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

/* The character that starts at `at`, in UTF-8 that Python made, and its size there. */
ALWAYS_INLINE const Character *character_at(const uint8_t *at, size_t *size) {
    *size = at[0] < 0x80 ? 1 : at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : 4;
    uint32_t code = *size == 1 ? at[0] : at[0] & (0x7Fu >> *size);
    for (size_t i = 1; i < *size; i++) code = code << 6 | (at[i] & 0x3F);
    Character *page = __atomic_load_n(&pages[code >> 8], __ATOMIC_ACQUIRE);
    if (RARELY(!page) && !(page = load_page(code >> 8))) return NULL;
    return &page[code & 0xFF];
}

/* Whether the first character that case does not ignore, going one way from `at`, has case.
   The search ends at `limit`, and at a character without the `needed` flags. -1 on failure. */
static int meets_cased(const uint8_t *at, const uint8_t *limit, bool backwards, int needed) {
    while (at != limit) {
        if (backwards) do
                at--;
            while ((*at & 0xC0) == 0x80);
        size_t size;
        const Character *character = character_at(at, &size);
        if (!character) return -1;
        if ((character->flags & needed) != needed) break;
        if (!(character->flags & CASE_IGNORABLE)) return (character->flags & CASED) != 0;
        if (!backwards) at += size;
    }
    return 0;
}

/* Capital sigma is the one letter whose lowercase depends on its neighbours. -1 on failure. */
static int is_final_sigma(const uint8_t *start, const uint8_t *sigma, const uint8_t *end, int needed) {
    int before = meets_cased(sigma, start, true, needed);
    if (before <= 0) return before;
    int after = meets_cased(sigma + 2, end, false, needed);
    return after < 0 ? after : !after;
}
