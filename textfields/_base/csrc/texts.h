/* A batch of Python strings through the tokenizer and into a table. */
#pragma once

#include "table.h"
#include "tokenize.h"

#define GROUP_BYTES 8192    /* texts are handled this much at a time, to stay in the fastest cache */
#define MAX_TEXT (1u << 28) /* edges are 32 bits; a longer text is left to Python */

typedef struct {
    PyObject *owner; /* keeps `bytes` alive while the GIL is released */
    const char *bytes;
    size_t size;
    bool is_ascii;
} Text;

static PyCFunction str_isascii;

/* A string's UTF-8. Asking any but an ASCII one for it would leave a copy inside it for good. */
ALWAYS_INLINE bool view_text(PyObject *string, Text *text) {
    PyObject *is_ascii = str_isascii(string, NULL);
    if (!is_ascii) return false;
    text->is_ascii = is_ascii == Py_True;
    Py_DECREF(is_ascii);
    Py_ssize_t size = 0;
    if (text->is_ascii) {
        if (!(text->bytes = PyUnicode_AsUTF8AndSize(string, &size))) return false;
        Py_INCREF(text->owner = string);
    } else {
        if (!(text->owner = PyUnicode_AsEncodedString(string, NULL, "surrogatepass"))) return false;
        PyBytes_AsStringAndSize(text->owner, (char **)&text->bytes, &size);
    }
    text->size = (size_t)size;
    return true;
}

ALWAYS_INLINE bool is_string(PyObject *object) {
    return PyUnicode_CheckExact(object) || PyUnicode_Check(object);
}

/* Where tokens go: their ids to `ids` and `offsets`, or if `counting` into the table itself. */
typedef struct {
    Table *table;
    bool counting;
    int32_t missing;
    Buffer ids;
    int64_t *offsets;
} Sink;

/* Hand over the tokens of `count` texts. On entry `offsets` holds where each text ends in `text`. */
static bool pour(Sink *sink, const char *text, const uint32_t *edge, size_t tokens, int64_t *offsets,
                 size_t count) {
    if (sink->counting) {
        for (; *edge != UINT32_MAX; edge += 2)
            if (!count_token(sink->table, text + edge[0], edge[1] - edge[0], 1)) return false;
        return true;
    }
    if (!reserve(&sink->ids, 4 * tokens)) return false;
    const Table table = *sink->table;
    const int32_t missing = sink->missing;
    int32_t *ids = (int32_t *)sink->ids.data;
    size_t done = sink->ids.size / 4;
    for (size_t row = 0; row < count; row++) {
        for (uint32_t end = (uint32_t)offsets[row]; edge[0] < end; edge += 2)
            ids[done++] = id_of(&table, text + edge[0], edge[1] - edge[0], missing);
        offsets[row] = (int64_t)done;
    }
    sink->ids.size = 4 * done;
    return true;
}

/* Needs no GIL. False if memory ran out, or with an exception set. */
static bool tokenize_texts(const Text *texts, size_t count, Mode mode, Sink *sink) {
    Buffer spelled = {0}, edges = {0};
    bool ok = true;
    for (size_t first = 0, last; ok && first < count; first = last) {
        size_t bytes = 0;
        for (last = first; last < count && bytes < GROUP_BYTES; last++) bytes += texts[last].size + 1;
        uint8_t *out = reserve(&spelled, GROWTH * bytes) ? (uint8_t *)spelled.data : NULL;
        for (size_t row = first; out && row < last; row++) {
            out = spell_out((const uint8_t *)texts[row].bytes, texts[row].size, texts[row].is_ascii, mode,
                            out);
            if (out) sink->offsets[row + 1] = out - (uint8_t *)spelled.data;
        }
        size_t size = out ? (size_t)sink->offsets[last] : 0;
        if ((ok = out && reserve(&edges, 4 * size))) {
            size_t tokens = find_edges((uint8_t *)spelled.data, size, mode, (uint32_t *)edges.data);
            ok = pour(sink, spelled.data, (uint32_t *)edges.data, tokens, sink->offsets + first + 1,
                      last - first);
        }
    }
    free(spelled.data);
    free(edges.data);
    return ok;
}

typedef enum { DONE, FAILED, DECLINED } Outcome;

/* Pour a list of `count` raw texts into `sink`. Declines one that holds anything else. */
static Outcome pour_texts(PyObject *list, size_t count, Mode mode, Sink *sink) {
    Text *texts = malloc((count + 1) * sizeof(Text));
    Outcome outcome = texts ? DONE : FAILED;
    size_t viewed = 0, bytes = 0;
    while (outcome == DONE && viewed < count) {
        PyObject *item = PyList_GetItem(list, (Py_ssize_t)viewed);
        if (item && !is_string(item)) outcome = DECLINED;
        else if (!item || !view_text(item, &texts[viewed])) outcome = FAILED;
        else if (texts[viewed++].size >= MAX_TEXT) outcome = DECLINED;
        else bytes += texts[viewed - 1].size;
    }
    if (outcome == DONE) {
        PyThreadState *saved = release_gil_if_large(bytes);
        outcome = tokenize_texts(texts, count, mode, sink) ? DONE : FAILED;
        take_gil_back(saved);
    }
    while (viewed) Py_DECREF(texts[--viewed].owner);
    free(texts);
    return outcome;
}

/* Copy a string to the start of `scratch`, where the table may read past its end. */
static bool copy_token(PyObject *string, Buffer *scratch) {
    Text text;
    if (!is_string(string)) PyErr_SetString(PyExc_TypeError, "a token must be a string");
    if (!is_string(string) || !view_text(string, &text)) return false;
    scratch->size = 0;
    bool ok = append(scratch, text.bytes, text.size);
    Py_DECREF(text.owner);
    return ok;
}

/* Pour a list of `count` rows of tokens, which some other step has made, into `sink`. */
static Outcome pour_tokens(PyObject *list, size_t count, Sink *sink) {
    Buffer token = {0};
    bool ok = true;
    for (size_t row = 0; ok && row < count; row++) {
        PyObject *given = PyList_GetItem(list, (Py_ssize_t)row);
        PyObject *tokens = !given                     ? NULL
                           : PyList_CheckExact(given) ? Py_NewRef(given)
                                                      : PySequence_List(given);
        ok = tokens != NULL;
        for (Py_ssize_t i = 0; ok && i < PyList_Size(tokens); i++) {
            if (!(ok = copy_token(PyList_GetItem(tokens, i), &token))) break;
            if (sink->counting) {
                ok = count_token(sink->table, token.data, token.size, 1);
            } else {
                int32_t id = id_of(sink->table, token.data, token.size, sink->missing);
                ok = append(&sink->ids, &id, 4);
            }
        }
        Py_XDECREF(tokens);
        sink->offsets[row + 1] = (int64_t)sink->ids.size / 4;
    }
    free(token.data);
    return ok ? DONE : FAILED;
}
