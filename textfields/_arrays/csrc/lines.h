/* Reading files: where lines end, and lines of a word and its numbers. */
#pragma once

#include <float.h>

#include "common.h"

/* line_ends(bytes) -> the int64 offset just past each LF */
static PyObject *line_ends(PyObject *module, PyObject *args) {
    Py_buffer block;
    if (!PyArg_ParseTuple(args, "y*", &block)) return NULL;
    const char *start = block.buf, *end = start + block.len;
    Buffer ends = {0};
    bool ok = true;
    PyThreadState *saved = release_gil_if_large((size_t)block.len);
    for (const char *at = start; ok && at < end && (at = memchr(at, '\n', (size_t)(end - at)));) {
        int64_t offset = ++at - start;
        ok = append(&ends, &offset, 8);
    }
    take_gil_back(saved);
    PyObject *result = ok ? array_of(&ends) : PyErr_NoMemory();
    free(ends.data);
    PyBuffer_Release(&block);
    return result;
}

ALWAYS_INLINE bool is_digit(char c) { return (unsigned)(c - '0') < 10; }

static const double powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                       1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

/* digits * 10^exponent, rounded to a double and then to a float as NumPy does. False if unsure. */
ALWAYS_INLINE bool to_float(uint64_t digits, int64_t exponent, float *result) {
    bool is_exact = digits < UINT64_C(1) << 53 && exponent >= -22 && exponent <= 22; /* one rounding */
    double value = (double)digits;
    if (RARELY(exponent < -66 || exponent > 22) || FLT_EVAL_METHOD != 0) return false;
    for (; RARELY(exponent < -22); exponent += 22) value /= 1e22;
    value = exponent <= 0 ? value / powers_of_ten[-exponent] : value * powers_of_ten[exponent];
    if (RARELY(value > FLT_MAX)) return false;
    *result = (float)value;
    if (is_exact || !digits) return true;
    /* The double may be a few steps off, which matters only halfway between two floats. */
    uint64_t dropped_bits = load64(&value) & ((1 << 29) - 1);
    return value >= FLT_MIN && dropped_bits - ((1 << 28) - 8) > 16;
}

/* Parse the number at `at`, in a block that ends with LF. Returns what follows it, or NULL. */
ALWAYS_INLINE const char *parse_number(const char *at, float *result) {
    bool is_negative = *at == '-';
    at += is_negative | (*at == '+');
    const char *first = at;
    uint64_t digits = 0;
    int64_t exponent = 0;
    const uint64_t full = UINT64_C(1000000000000000000); /* further digits cannot change a float */
    for (; is_digit(*at); at++)
        if (RARELY(digits >= full)) exponent++;
        else digits = 10 * digits + (uint64_t)(*at - '0');
    bool has_point = *at == '.';
    for (at += has_point; is_digit(*at); at++)
        if (!RARELY(digits >= full)) digits = 10 * digits + (uint64_t)(*at - '0'), exponent--;
    if (at - first == has_point) return NULL;
    if (RARELY((*at | 32) == 'e')) {
        int64_t sign = at[1] == '-' ? -1 : 1, written = 0;
        at += 1 + (at[1] == '-' || at[1] == '+');
        if (!is_digit(*at)) return NULL;
        for (; is_digit(*at); at++)
            if ((written = 10 * written + (*at - '0')) > 9999) return NULL;
        exponent += sign * written;
    }
    float magnitude;
    if (!to_float(digits, exponent, &magnitude)) return NULL;
    uint32_t bits = load32(&magnitude) | (uint32_t)is_negative << 31;
    memcpy(result, &bits, 4);
    return at;
}

/* Fill `matrix`, and `words` with each word's start and size. False unless every line is regular. */
static bool parse_block(const char *start, size_t lines, size_t dim, float *matrix, Row *words) {
    const char *at = start;
    for (size_t line = 0; line < lines; line++) {
        const char *word = at;
        while (*at != ' ' && *at != '\n') at++;
        if (at == word) return false;
        words[line] = (Row){(size_t)(word - start), (size_t)(at - word)};
        for (size_t i = 0; i < dim; i++)
            if (*at != ' ' || !(at = parse_number(at + 1, matrix++))) return false;
        while (*at == ' ' || *at == '\r') at++;
        if (*at++ != '\n') return false;
    }
    return true;
}

/* parse_vectors(bytes, dim) -> words, float32 values; or None, to leave the block to Python */
static PyObject *parse_vectors(PyObject *module, PyObject *args) {
    PyObject *block;
    Py_ssize_t dim;
    if (!PyArg_ParseTuple(args, "Sn", &block, &dim)) return NULL;
    const char *start = PyBytes_AsString(block);
    size_t size = (size_t)PyBytes_Size(block), lines = 0;
    if (!size || start[size - 1] != '\n' || dim < 1) Py_RETURN_NONE;
    for (const char *at = start; at < start + size; at++, lines++)
        at = memchr(at, '\n', size - (size_t)(at - start));
    if ((size_t)dim > size / 2 / lines) Py_RETURN_NONE; /* a number takes two bytes at least */

    float *matrix = NULL;
    Row *spans = malloc(lines * sizeof(Row));
    PyObject *values = spans ? new_array(lines, (size_t)dim, 4, &matrix) : PyErr_NoMemory(), *result = NULL;
    if (values) {
        PyThreadState *saved = release_gil_if_large(size);
        bool is_regular = parse_block(start, lines, (size_t)dim, matrix, spans);
        take_gil_back(saved);
        PyObject *words = is_regular ? PyList_New((Py_ssize_t)lines) : NULL;
        for (size_t i = 0; words && i < lines; i++) {
            PyObject *word = PyBytes_FromStringAndSize(start + spans[i].start, (Py_ssize_t)spans[i].length);
            if (!word || PyList_SetItem(words, (Py_ssize_t)i, word) < 0) Py_CLEAR(words);
        }
        result = is_regular ? Py_BuildValue("NO", words, values) : Py_NewRef(Py_None);
        Py_DECREF(values);
    }
    free(spans);
    return result;
}
