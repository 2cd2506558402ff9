/* Tokenizing only as much of a long text as truncation will keep.

   A text that is cut before a space gives the tokens of one part followed by those of the other. No
   token spans a space, and a space ends the search that decides whether a sigma is final. */
#pragma once

#include "texts.h"

#define CHARACTERS_A_TOKEN 7 /* a first guess, which is doubled for a text that needs more */

/* A row's size in the units that it is cut by: bytes of UTF-8, or a str's characters. 0 if no text. */
ALWAYS_INLINE Py_ssize_t size_of(const Column *column, size_t row) {
    if (!column->list) return (Py_ssize_t)(column->offsets[row + 1] - column->offsets[row]);
    PyObject *text = PyList_GetItem(column->list, (Py_ssize_t)row);
    return is_string(text) ? PyUnicode_GetLength(text) : 0;
}

ALWAYS_INLINE Py_UCS4 read_unit(const Column *column, size_t row, Py_ssize_t at) {
    return column->list ? PyUnicode_ReadChar(PyList_GetItem(column->list, (Py_ssize_t)row), at)
                        : (uint8_t)column->bytes[column->offsets[row] + at];
}

/* The nearest place to cut at, going from `at` by `step`; or if there is none, that end of the text. */
static Py_ssize_t find_cut(const Column *column, size_t row, Py_ssize_t at, int step, Mode mode) {
    const Py_ssize_t size = size_of(column, row);
    for (; at > 0 && at < size - 1; at += step) {
        if (column->list && mode.tokenizer != CHARS) { /* the same search, but quicker */
            PyObject *text = PyList_GetItem(column->list, (Py_ssize_t)row);
            if ((at = PyUnicode_FindChar(text, ' ', step > 0 ? at : 0, step > 0 ? size - 1 : at + 1, step)) < 0) break;
        }
        Py_UCS4 unit = read_unit(column, row, at);
        if (mode.tokenizer == CHARS && (column->list || !is_continuation((char)unit))) return at;
        if (unit != ' ') continue;
        Py_UCS4 next = read_unit(column, row, at + 1); /* the space may be that of a `<br />` */
        if (mode.tokenizer != BASIC_ENGLISH || (next != '/' && next != '"')) return at;
    }
    return step > 0 ? size : 0;
}

/* Pour a row from `start` to `end` as a text of its own. */
static Outcome pour_part(const Column *column, size_t row, Py_ssize_t start, Py_ssize_t end, Mode mode,
                         Sink *sink) {
    if (!column->list) {
        const int64_t offsets[] = {column->offsets[row] + start, column->offsets[row] + end};
        return pour_texts(&(Column){NULL, column->bytes, offsets}, 0, 1, mode, sink);
    }
    PyObject *text = PyList_GetItem(column->list, (Py_ssize_t)row);
    Column part = {Py_BuildValue("[N]", PyUnicode_Substring(text, start, end))};
    Outcome outcome = part.list ? pour_texts(&part, 0, 1, mode, sink) : FAILED;
    Py_XDECREF(part.list);
    return outcome;
}

/* Pour ever more of one end of a text, until that gives `needed` ids or is the whole. */
static Outcome pour_end(const Column *column, size_t row, Py_ssize_t guess, size_t needed, bool from_end,
                        Mode mode, Sink *sink) {
    const Py_ssize_t size = size_of(column, row);
    const size_t before = sink->ids.size;
    Outcome outcome;
    sink->enough = from_end ? 0 : before + 4 * needed;
    for (Py_ssize_t start = 0, end = size;; guess = 2 * (end - start), sink->ids.size = before) {
        if (guess >= size) start = 0, end = size;
        else if (from_end) start = find_cut(column, row, size - guess, -1, mode);
        else end = find_cut(column, row, guess, 1, mode);
        outcome = pour_part(column, row, start, end, mode, sink);
        if (outcome != DONE || end - start == size || sink->ids.size >= before + 4 * needed) break;
    }
    sink->enough = 0;
    sink->offsets[1] = (int64_t)sink->ids.size / 4;
    return outcome;
}

/* `pour_texts`, but a row need only have its first `needed` ids, or if that is negative its last. */
static Outcome pour_truncated(Column column, size_t count, Py_ssize_t needed, Mode mode, Sink *sink) {
    const size_t most = needed < 0 ? -(size_t)needed : (size_t)needed;
    if (!most || most >= MAX_TEXT / CHARACTERS_A_TOKEN) return pour_texts(&column, 0, count, mode, sink);
    if (column.list && PyList_Size(column.list) != (Py_ssize_t)count) return DECLINED;
    const Py_ssize_t guess = (Py_ssize_t)most * (mode.tokenizer == CHARS ? 1 : CHARACTERS_A_TOKEN);
    size_t row = 0;
    while (row < count && size_of(&column, row) <= 2 * guess) row++;
    if (row == count) return pour_texts(&column, 0, count, mode, sink);
    /* A copy, since another thread may change the list while the GIL is released. */
    if (column.list && !(column.list = PyList_GetSlice(column.list, 0, (Py_ssize_t)count))) return FAILED;
    int64_t *offsets = sink->offsets;
    Outcome outcome = !column.list || PyList_Size(column.list) == (Py_ssize_t)count ? DONE : DECLINED;
    for (size_t first = row = 0; outcome == DONE && row <= count; row++) {
        if (row < count && size_of(&column, row) <= 2 * guess) continue;
        sink->offsets = offsets + first; /* of the short texts since the last long one */
        if (first < row) outcome = pour_texts(&column, first, row - first, mode, sink);
        sink->offsets = offsets + row;
        if (row < count && outcome == DONE) outcome = pour_end(&column, row, guess, most, needed < 0, mode, sink);
        first = row + 1;
    }
    Py_XDECREF(column.list);
    return outcome;
}

/* Pour the `count` rows of a list or of a `Strings`. Declines bytes that are not UTF-8. With no
   tokenizer, the rows of a list are tokens already, and each text of a `Strings` is one as it is. */
static Outcome pour_column(PyObject *rows, size_t count, Py_ssize_t needed, Mode mode, Sink *sink) {
    if (PyList_Check(rows))
        return mode.tokenizer < 0 ? pour_tokens(rows, count, mode.lower, sink)
                                  : pour_truncated((Column){rows}, count, needed, mode, sink);
    /* Bytes cannot change after they are checked, and so the offsets are copied to bytes too. */
    PyObject *blob = PyObject_GetAttrString(rows, "blob");
    PyObject *given = blob ? PyObject_GetAttrString(rows, "offsets") : NULL;
    PyObject *offsets = given ? PyBytes_FromObject(given) : NULL;
    Outcome outcome = offsets ? DECLINED : FAILED;
    if (offsets && PyBytes_Check(blob) && (size_t)PyBytes_Size(offsets) == 8 * (count + 1)) {
        const char *bytes = PyBytes_AsString(blob), *places = PyBytes_AsString(offsets);
        const size_t size = (size_t)PyBytes_Size(blob);
        PyThreadState *saved = release_gil_if_large(size);
        bool is_valid = !((uintptr_t)places % _Alignof(int64_t)) && are_valid_texts(bytes, size, places, count);
        take_gil_back(saved);
        const Column column = {NULL, bytes, (const int64_t *)places};
        if (is_valid)
            outcome = mode.tokenizer < 0 ? pour_whole(&column, count, sink)
                                         : pour_truncated(column, count, needed, mode, sink);
    }
    Py_XDECREF(blob);
    Py_XDECREF(given);
    Py_XDECREF(offsets);
    return outcome;
}
