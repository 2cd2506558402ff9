/* Where the quotes, cells and records of CSV lie, 64 bytes at a time. Its twin is in csv_cells.py. */
#pragma once

#include "common.h"

/* A bit for each of 64 bytes that is `byte`. */
ALWAYS_INLINE uint64_t bits_of(const char *block, char byte) {
    uint64_t bits = 0;
#if HAS_VECTORS
    for (int i = 0; i < 64; i += 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)(block + i));
        bits |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte))) << i;
    }
#else
    for (int i = 0; i < 64; i++) bits |= (uint64_t)(block[i] == byte) << i;
#endif
    return bits;
}

/* Add the place of each set bit to `places`, as an int64. */
ALWAYS_INLINE bool append_places(Buffer *places, uint64_t bits, size_t base) {
    if (!reserve(places, 8 * 64)) return false;
    int64_t *out = (int64_t *)(places->data + places->size);
    for (; bits; bits &= bits - 1) *out++ = (int64_t)base + __builtin_ctzll(bits);
    places->size = (size_t)((char *)out - places->data);
    return true;
}

/* Fill in the quotes, the delimiters outside them, and the lines that end outside them. Declines
   unless each quote opens a cell, closes one or is doubled. `text` ends with LF. */
static Outcome find_marks(const char *text, size_t size, char delimiter, bool quoting, Buffer found[3]) {
    uint64_t was_inside = 0, was_edge = 1, was_closing = 0;
    int64_t line = 0;
    for (size_t base = 0; base < size; base += 64) {
        char padded[64];
        const char *block = text + base;
        if (RARELY(size - base < 64)) block = memcpy(memset(padded, 0xFF, 64), block, size - base);
        uint64_t quotes = quoting ? bits_of(block, '"') : 0, delimiters = bits_of(block, delimiter),
                 ends = bits_of(block, '\n'), edges = quotes | delimiters | ends, inside = quotes;
        for (int shift = 1; shift < 64; shift *= 2) inside ^= inside << shift;
        inside ^= was_inside;
        uint64_t closing = quotes & ~inside;
        if (quotes & inside & ~(edges << 1 | was_edge)) return DECLINED;
        for (uint64_t loose = (closing << 1 | was_closing) & ~edges; loose; loose &= loose - 1) {
            const char *at = text + base + __builtin_ctzll(loose);
            if (at[0] != '\r' || at[1] != '\n') return DECLINED;
        }
        if (!append_places(&found[0], quotes, base) || !append_places(&found[1], delimiters & ~inside, base))
            return FAILED;
        for (; ends; ends &= ends - 1, line++)
            if (!(ends & -ends & inside) && !append(&found[2], &line, 8)) return FAILED;
        was_inside = -(inside >> 63), was_edge = edges >> 63, was_closing = closing >> 63;
    }
    return DONE;
}

/* csv_marks(bytes, delimiter, quoting) -> the int64 quotes, delimiters and last lines, or None */
static PyObject *csv_marks(PyObject *module, PyObject *args) {
    PyObject *block;
    char delimiter;
    int quoting;
    if (!PyArg_ParseTuple(args, "Scp", &block, &delimiter, &quoting)) return NULL;
    const char *text = PyBytes_AsString(block);
    size_t size = (size_t)PyBytes_Size(block);
    if (!size || text[size - 1] != '\n' || delimiter & 0x80) Py_RETURN_NONE;
    Buffer found[3] = {{0}};
    PyThreadState *saved = release_gil_if_large(size);
    Outcome outcome = find_marks(text, size, delimiter, quoting, found);
    take_gil_back(saved);
    PyObject *result = outcome == FAILED     ? PyErr_NoMemory()
                       : outcome == DECLINED ? Py_NewRef(Py_None)
                                             : Py_BuildValue("NNN", array_of(&found[0]), array_of(&found[1]),
                                                             array_of(&found[2]));
    for (int i = 0; i < 3; i++) free(found[i].data);
    return result;
}
