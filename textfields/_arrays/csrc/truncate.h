/* Tokenizing only as much of a long text as truncation will keep.

   A text that is cut before a space gives the tokens of one part followed by those of the other. No
   token spans a space, and a space ends the search that decides whether a sigma is final. */
#pragma once

#include "texts.h"

#define CHARACTERS_A_TOKEN 7 /* a first guess, which is doubled for a text that needs more */

/* The nearest place to cut at, going from `at` by `step`; or if there is none, that end of the text. */
static Py_ssize_t find_cut(PyObject *text, Py_ssize_t size, Py_ssize_t at, int step, Mode mode) {
    if (mode.tokenizer == CHARS) return at;
    for (; (at = PyUnicode_FindChar(text, ' ', step > 0 ? at : 0, step > 0 ? size - 1 : at, step)) >= 0;
         at += step > 0) {
        Py_UCS4 next = PyUnicode_ReadChar(text, at + 1); /* the space may be that of a `<br />` */
        if (mode.tokenizer != BASIC_ENGLISH || (next != '/' && next != '"')) return at;
    }
    return step > 0 ? size : 0;
}

/* `pour_texts` for a list that was made for the call, and is NULL if that failed. */
static Outcome pour_new_list(PyObject *list, Mode mode, Sink *sink) {
    Outcome outcome = list ? pour_texts(list, (size_t)PyList_Size(list), mode, sink) : FAILED;
    Py_XDECREF(list);
    return outcome;
}

/* Pour ever more of one end of a text, until that gives `needed` ids or is the whole. */
static Outcome pour_end(PyObject *text, Py_ssize_t guess, size_t needed, bool from_end, Mode mode,
                        Sink *sink) {
    const Py_ssize_t size = PyUnicode_GetLength(text);
    const size_t before = sink->ids.size;
    Outcome outcome;
    sink->enough = from_end ? 0 : before + 4 * needed;
    for (Py_ssize_t start = 0, end = size;; guess = 2 * (end - start), sink->ids.size = before) {
        if (guess >= size) start = 0, end = size;
        else if (from_end) start = find_cut(text, size, size - guess, -1, mode);
        else end = find_cut(text, size, guess, 1, mode);
        outcome = pour_new_list(Py_BuildValue("[N]", PyUnicode_Substring(text, start, end)), mode, sink);
        if (outcome != DONE || end - start == size || sink->ids.size >= before + 4 * needed) break;
    }
    sink->enough = 0;
    sink->offsets[1] = (int64_t)sink->ids.size / 4;
    return outcome;
}

ALWAYS_INLINE bool is_long(PyObject *text, Py_ssize_t guess) {
    return is_string(text) && PyUnicode_GetLength(text) > 2 * guess;
}

/* `pour_texts`, but a row need only have its first `needed` ids, or if that is negative its last. */
static Outcome pour_truncated(PyObject *given, size_t count, Py_ssize_t needed, Mode mode, Sink *sink) {
    const size_t most = needed < 0 ? -(size_t)needed : (size_t)needed;
    if (!most || most >= MAX_TEXT / CHARACTERS_A_TOKEN) return pour_texts(given, count, mode, sink);
    const Py_ssize_t guess = (Py_ssize_t)most * (mode.tokenizer == CHARS ? 1 : CHARACTERS_A_TOKEN);
    Py_ssize_t size = PyList_Size(given), first_long = 0;
    while (first_long < size && !is_long(PyList_GetItem(given, first_long), guess)) first_long++;
    if (first_long == size) return pour_texts(given, count, mode, sink);
    /* A copy, since another thread may change the list while the GIL is released. */
    PyObject *list = PyList_GetSlice(given, 0, (Py_ssize_t)count);
    if (!list) return FAILED;
    int64_t *offsets = sink->offsets;
    Outcome outcome = PyList_Size(list) == (Py_ssize_t)count ? DONE : DECLINED;
    for (Py_ssize_t first = 0, row = 0; outcome == DONE && row <= (Py_ssize_t)count; row++) {
        PyObject *text = row < (Py_ssize_t)count ? PyList_GetItem(list, row) : NULL;
        if (text && !is_long(text, guess)) continue;
        sink->offsets = offsets + first; /* of the short texts since the last long one */
        if (first < row) outcome = pour_new_list(PyList_GetSlice(list, first, row), mode, sink);
        sink->offsets = offsets + row;
        if (text && outcome == DONE) outcome = pour_end(text, guess, most, needed < 0, mode, sink);
        first = row + 1;
    }
    Py_DECREF(list);
    return outcome;
}
