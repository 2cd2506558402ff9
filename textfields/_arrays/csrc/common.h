/* What every part of the kernel uses: a growing buffer, unaligned loads, and checked arguments. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if !defined(__GNUC__) || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel needs GCC or Clang and a little-endian machine. Without it, Python does the work."
#endif

#if defined(__SSE2__) && !defined(PORTABLE)
#include <emmintrin.h>
#define HAS_VECTORS 1
#else
#define HAS_VECTORS 0
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

/* A buffer has this much room past what was reserved, so wide loads and stores may overshoot. */
#define SLACK 128

/* Below this many bytes, giving up the GIL costs more than it gains. */
#define LARGE_INPUT (32 * 1024)

/* What is declined is left to Python. */
typedef enum { DONE, FAILED, DECLINED } Outcome;

typedef struct {
    char *data;
    size_t size, capacity;
} Buffer;

/* Make room for `more` bytes. False if memory ran out. */
ALWAYS_INLINE bool reserve(Buffer *buffer, size_t more) {
    if (buffer->data && more <= buffer->capacity - buffer->size) return true;
    if (more > PY_SSIZE_T_MAX / 4 || buffer->size > PY_SSIZE_T_MAX / 4) return false;
    size_t capacity = more + (buffer->size ? 2 * buffer->size + 16384 : 0);
    char *data = realloc(buffer->data, capacity + SLACK);
    if (!data) return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

ALWAYS_INLINE bool append(Buffer *buffer, const void *bytes, size_t size) {
    if (!reserve(buffer, size)) return false;
    if (size) memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return true;
}

ALWAYS_INLINE uint64_t load64(const void *at) {
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

ALWAYS_INLINE uint32_t load32(const void *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static PyThreadState *release_gil_if_large(size_t bytes) {
    return bytes >= LARGE_INPUT ? PyEval_SaveThread() : NULL;
}

static void take_gil_back(PyThreadState *saved) {
    if (saved) PyEval_RestoreThread(saved);
}

/* A bytearray of `rows * columns` items, for NumPy to wrap. `*data` is where to write them. */
static PyObject *new_array(size_t rows, size_t columns, size_t item_size, void *data) {
    Py_ssize_t size;
    if (__builtin_mul_overflow(rows, columns, &size) || __builtin_mul_overflow(size, item_size, &size))
        return PyErr_NoMemory();
    PyObject *array = PyByteArray_FromStringAndSize(NULL, size);
    char *start = array ? PyByteArray_AsString(array) : NULL;
    memcpy(data, &start, sizeof start);
    return array;
}

static PyObject *array_of(const Buffer *buffer) {
    return PyByteArray_FromStringAndSize(buffer->data, (Py_ssize_t)buffer->size);
}

/* The rows of a Ragged. Python has checked offsets that come from a file; `row_of` checks them
   again as it reads them, so that no caller's mistake can reach past `values`. */
typedef struct {
    Py_buffer values, offsets;
} Ragged;

typedef struct {
    size_t start, length;
} Row;

static size_t row_count(const Ragged *ragged) {
    return ragged->offsets.len < 8 ? 0 : (size_t)ragged->offsets.len / 8 - 1;
}

/* Row `index`, in items of which `values` holds `limit`. False if it does not lie within them. */
ALWAYS_INLINE bool row_of(const Ragged *ragged, size_t index, size_t limit, Row *row) {
    if (index >= row_count(ragged)) return false;
    const char *at = (const char *)ragged->offsets.buf + 8 * index;
    uint64_t start = load64(at), end = load64(at + 8);
    *row = (Row){start, end - start};
    return start <= end && end <= limit;
}

static PyObject *bad_offsets(void) {
    PyErr_SetString(PyExc_IndexError, "a row lies outside its array");
    return NULL;
}

static void release(Ragged *ragged) {
    PyBuffer_Release(&ragged->values);
    PyBuffer_Release(&ragged->offsets);
}
