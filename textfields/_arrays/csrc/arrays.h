/* Moving rows about: padding, gathering, and cutting to length. See ragged.py for their meaning. */
#pragma once

#include "common.h"

/* pad(int32 values, offsets, fill, min_width, multiple, on_left) -> int64 ids, lengths, mask, width */
static PyObject *pad(PyObject *module, PyObject *args) {
    Ragged ragged;
    long long fill;
    Py_ssize_t min_width, multiple;
    int on_left;
    if (!PyArg_ParseTuple(args, "y*y*Lnnp", &ragged.values, &ragged.offsets, &fill, &min_width, &multiple,
                          &on_left))
        return NULL;
    size_t rows = row_count(&ragged), limit = (size_t)ragged.values.len / 4, width = (size_t)min_width;
    bool fits = min_width >= 0 && multiple > 0;
    Row row;
    for (size_t i = 0; fits && i < rows; i++)
        if ((fits = row_of(&ragged, i, limit, &row)) && row.length > width) width = row.length;
    if (fits) width += ((size_t)multiple - width % (size_t)multiple) % (size_t)multiple;

    int64_t *ids = NULL, *lengths = NULL;
    char *mask = NULL;
    PyObject *ids_array = fits ? new_array(rows, width, 8, &ids) : bad_offsets();
    PyObject *lengths_array = ids_array ? new_array(rows, 1, 8, &lengths) : NULL;
    PyObject *mask_array = lengths_array ? new_array(rows, width, 1, &mask) : NULL;
    if (mask_array) {
        PyThreadState *saved = release_gil_if_large(rows * width);
        for (size_t cell = 0; cell < rows * width; cell++) ids[cell] = fill;
        memset(mask, 0, rows * width);
        for (size_t i = 0; i < rows && row_of(&ragged, i, limit, &row) && row.length <= width; i++) {
            size_t first = i * width + (on_left ? width - row.length : 0);
            const char *values = (const char *)ragged.values.buf + 4 * row.start;
            for (size_t j = 0; j < row.length; j++) ids[first + j] = (int32_t)load32(values + 4 * j);
            memset(mask + first, 1, row.length);
            lengths[i] = (int64_t)row.length;
        }
        take_gil_back(saved);
    }
    release(&ragged);
    return Py_BuildValue("NNNn", ids_array, lengths_array, mask_array, (Py_ssize_t)width);
}

/* What to keep of each row, and what to put around it. */
typedef struct {
    size_t item_size, most;
    int from_left, widen; /* with `widen`, items are uint16, and come out as int32 */
    const char *before, *after;
    Py_ssize_t before_size, after_size;
} Framing;

ALWAYS_INLINE bool framed_row(const Ragged *ragged, const Py_buffer *picks, size_t i, const Framing *how,
                              Row *row) {
    size_t index = picks ? load64((const char *)picks->buf + 8 * i) : i;
    if (!row_of(ragged, index, (size_t)ragged->values.len / how->item_size, row)) return false;
    if (row->length > how->most)
        *row = (Row){row->start + (how->from_left ? row->length - how->most : 0), how->most};
    return true;
}

ALWAYS_INLINE void widen(int32_t *restrict to, const char *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint16_t value;
        memcpy(&value, from + 2 * i, 2);
        to[i] = value;
    }
}

/* The rows that `picks` lists, or all of them, as new values and offsets. */
static PyObject *copy_rows(const Ragged *ragged, const Py_buffer *picks, const Framing *how) {
    size_t rows = picks ? (size_t)picks->len / 8 : row_count(ragged), item = how->item_size, total = 0;
    if (item < 1 || item > PY_SSIZE_T_MAX || how->before_size % item || how->after_size % item ||
        (how->widen && item != 2))
        return bad_offsets();
    size_t markers = (size_t)(how->before_size + how->after_size) / item;
    Row row;
    for (size_t i = 0; i < rows; i++)
        if (!framed_row(ragged, picks, i, how, &row) ||
            __builtin_add_overflow(total, row.length + markers, &total))
            return bad_offsets();

    char *out = NULL;
    int64_t *offsets = NULL;
    PyObject *values_array = new_array(total, how->widen ? 2 : 1, item, &out);
    PyObject *offsets_array = values_array ? new_array(rows + 1, 1, 8, &offsets) : NULL;
    if (offsets_array) {
        PyThreadState *saved = release_gil_if_large(total * item / 8);
        size_t done = offsets[0] = 0;
        for (size_t i = 0; i < rows; offsets[++i] = (int64_t)done) {
            if (!framed_row(ragged, picks, i, how, &row) || row.length + markers > total - done) continue;
            if (how->widen) {
                widen((int32_t *)out + done, (const char *)ragged->values.buf + 2 * row.start, row.length);
                done += row.length;
                continue;
            }
            char *at = out + done * item;
            memcpy(at, how->before, (size_t)how->before_size);
            memcpy(at += how->before_size, (const char *)ragged->values.buf + row.start * item,
                   row.length * item);
            memcpy(at + row.length * item, how->after, (size_t)how->after_size);
            done += row.length + markers;
        }
        take_gil_back(saved);
    }
    return Py_BuildValue("NN", values_array, offsets_array);
}

/* gather(values, offsets, item_size, int64 rows, widen) -> values, offsets */
static PyObject *gather(PyObject *module, PyObject *args) {
    Ragged ragged;
    Py_buffer picks;
    Framing how = {.most = SIZE_MAX, .before = "", .after = ""};
    if (!PyArg_ParseTuple(args, "y*y*ny*|p", &ragged.values, &ragged.offsets, &how.item_size, &picks,
                          &how.widen))
        return NULL;
    PyObject *result = copy_rows(&ragged, &picks, &how);
    PyBuffer_Release(&picks);
    release(&ragged);
    return result;
}

/* frame(int32 values, offsets, most or -1, from_left, bytes before, bytes after) -> values, offsets */
static PyObject *frame(PyObject *module, PyObject *args) {
    Ragged ragged;
    Framing how = {.item_size = 4};
    if (!PyArg_ParseTuple(args, "y*y*npy#y#", &ragged.values, &ragged.offsets, &how.most, &how.from_left,
                          &how.before, &how.before_size, &how.after, &how.after_size))
        return NULL;
    PyObject *result = copy_rows(&ragged, NULL, &how);
    release(&ragged);
    return result;
}
