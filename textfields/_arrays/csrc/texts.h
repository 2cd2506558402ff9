/* A batch of texts, as Python strings or as UTF-8, through the tokenizer and into a table. */
#pragma once

#include "sink.h"
#include "tokenize.h"

#define GROUP_SIZE 8192     /* characters are handled this many at a time, to stay in the fastest cache */
#define MAX_TEXT (1u << 28) /* edges are 32 bits; a longer text is left to Python */

typedef struct {
    PyObject *owner;    /* an ASCII string, which is read in place */
    const char *bytes;  /* those of that string, or any UTF-8; NULL if code points were copied */
    size_t start, size; /* `start` is the place among the copied code points */
} Text;

static PyCFunction str_isascii;

/* Asking any other string for its UTF-8 would leave a copy inside it for good. */
ALWAYS_INLINE bool is_ascii(PyObject *string) {
    PyObject *answer = str_isascii(string, NULL);
    Py_XDECREF(answer);
    return answer == Py_True;
}

/* Get at a string's characters in a way that needs no GIL afterwards. */
ALWAYS_INLINE bool view_text(PyObject *string, Text *text, Buffer *code_points) {
    Py_ssize_t size;
    if (is_ascii(string)) {
        const char *bytes = PyUnicode_AsUTF8AndSize(string, &size);
        if (bytes) *text = (Text){.owner = Py_NewRef(string), .bytes = bytes, .size = (size_t)size};
        return bytes != NULL;
    }
    if ((size = PyUnicode_GetLength(string)) < 0 || !reserve(code_points, 4 * ((size_t)size + 1)))
        return false;
    Py_UCS4 *copy = (Py_UCS4 *)(code_points->data + code_points->size);
    *text = (Text){.start = code_points->size / 4, .size = (size_t)size};
    code_points->size += 4 * ((size_t)size + 1);
    copy[size] = 0x80; /* where copy_ascii stops */
    return PyUnicode_AsUCS4(string, copy, size, 0) != NULL;
}

ALWAYS_INLINE bool is_string(PyObject *object) {
    return PyUnicode_CheckExact(object) || PyUnicode_Check(object);
}

/* Pour the tokens from `first` to `last` as one row, by way of their spans in `scratch`. */
static bool pour_edges(Sink *sink, const char *text, const uint32_t *starts, const uint32_t *ends,
                       size_t first, size_t last, Buffer *scratch, int64_t *end) {
    if (!reserve(scratch, (last - first) * sizeof(Row))) return false;
    Row *spans = (Row *)scratch->data;
    for (size_t i = first; i < last; i++) spans[i - first] = (Row){starts[i], ends[i] - starts[i]};
    return pour_row(sink, (Tokens){text, spans, last - first}, end);
}

/* Needs no GIL. False if memory ran out, or with an exception set. */
static bool tokenize_texts(const Text *texts, size_t count, const Py_UCS4 *code_points, Mode mode,
                           Sink *sink) {
    Buffer spelled = {0}, starts = {0}, stops = {0}, blocks = {0}, spans = {0};
    int64_t *ends = sink->offsets + 1; /* of each text in `spelled` at first, then among the ids */
    bool ok = true;
    for (size_t first = 0, last; ok && first < count; first = last) {
        size_t characters = 0;
        for (last = first; last < count && characters < GROUP_SIZE; last++)
            characters += texts[last].size + 1;
        uint8_t *start = reserve(&spelled, GROWTH * characters) ? (uint8_t *)spelled.data : NULL,
                *out = start;
        for (size_t row = first; out && row < last; row++) {
            const Text *text = &texts[row];
            out = text->owner   ? spell_out(text->bytes, ASCII, text->size, mode, out)
                  : text->bytes ? spell_out(text->bytes, UTF8, text->size, mode, out)
                                : spell_out(code_points + text->start, CODE_POINTS, text->size, mode, out);
            if (out) ends[row] = out - start;
        }
        size_t size = out ? (size_t)(out - start) : 0, done = sink->ids.size / 4;
        if (!(ok = out && reserve(&starts, 2 * size) && reserve(&stops, 2 * size) &&
                   reserve(&blocks, size / 64 * sizeof(Block))))
            break;
        uint32_t *from = (uint32_t *)starts.data, *to = (uint32_t *)stops.data;
        size_t tokens = find_edges(start, size, mode, from, to, (Block *)blocks.data);
        for (size_t row = first, before = 0, after; ok && row < last; row++, before = after) {
            after = tokens_before((Block *)blocks.data, (size_t)ends[row]);
            ends[row] = (int64_t)(done + after);
            if (sink->transform_count)
                ok = pour_edges(sink, spelled.data, from, to, before, after, &spans, &ends[row]);
        }
        if (!sink->transform_count) ok = pour(sink, spelled.data, from, to, NULL, tokens);
    }
    free(spans.data);
    free(spelled.data);
    free(starts.data);
    free(stops.data);
    free(blocks.data);
    return ok;
}

/* Raw texts: a list of any objects, or else UTF-8 with offsets, both of which have been checked. */
typedef struct {
    PyObject *list;
    const char *bytes;
    const int64_t *offsets;
} Column;

/* Pour the `count` texts from `first` into `sink`. Declines a list that holds anything else. */
static Outcome pour_texts(const Column *column, size_t first, size_t count, Mode mode, Sink *sink) {
    Text *texts = malloc((count + 1) * sizeof(Text));
    Buffer code_points = {0};
    Outcome outcome = texts ? DONE : FAILED;
    size_t viewed = 0, characters = 0;
    while (outcome == DONE && viewed < count) {
        if (column->list) {
            PyObject *item = PyList_GetItem(column->list, (Py_ssize_t)(first + viewed));
            if (item && !is_string(item)) outcome = DECLINED;
            else if (!item || !view_text(item, &texts[viewed], &code_points)) outcome = FAILED;
            if (outcome != DONE) break;
        } else {
            const int64_t *at = column->offsets + first + viewed;
            texts[viewed] = (Text){.bytes = column->bytes + at[0], .size = (size_t)(at[1] - at[0])};
        }
        characters += texts[viewed].size;
        if (texts[viewed++].size >= MAX_TEXT) outcome = DECLINED;
    }
    /* Room for an id in four characters, which nearly always saves growing and copying. */
    if (outcome == DONE && (!sink->counting || sink->numbering) && !reserve(&sink->ids, characters))
        outcome = FAILED;
    if (outcome == DONE) {
        PyThreadState *saved = release_gil_if_large(characters);
        outcome = tokenize_texts(texts, count, (Py_UCS4 *)code_points.data, mode, sink) ? DONE : FAILED;
        take_gil_back(saved);
    }
    while (viewed--) Py_XDECREF(texts[viewed].owner);
    free(texts);
    free(code_points.data);
    return outcome;
}

/* Pour each of `count` texts of UTF-8 as a row of one token. */
static Outcome pour_whole(const Column *column, size_t count, Sink *sink) {
    Buffer text = {0}; /* keys are read past their end */
    Row spans[AHEAD];
    bool ok = true;
    for (size_t first = 0, size; ok && first < count; first += size) {
        const int64_t *at = column->offsets + first;
        for (size = 0; size < AHEAD && first + size < count; size++) {
            spans[size] = (Row){(size_t)(at[size] - at[0]), (size_t)(at[size + 1] - at[size])};
            sink->offsets[first + size + 1] = (int64_t)(first + size + 1);
        }
        text.size = 0;
        ok = append(&text, column->bytes + at[0], (size_t)(at[size] - at[0])) &&
             pour(sink, text.data, NULL, NULL, spans, size);
    }
    free(text.data);
    return ok ? DONE : FAILED;
}

/* Add a string's UTF-8 to `text`, in lowercase if asked. */
static bool append_string(Buffer *text, PyObject *string, bool lower) {
    if (!is_string(string)) return PyErr_SetString(PyExc_TypeError, "a token must be a string"), false;
    Py_ssize_t size;
    char *bytes = NULL;
    PyObject *encoded = NULL;
    if (is_ascii(string)) {
        bytes = (char *)PyUnicode_AsUTF8AndSize(string, &size);
    } else {
        string = lower ? PyObject_CallMethod((PyObject *)&PyUnicode_Type, "lower", "O", string)
                       : Py_NewRef(string);
        if (string && (encoded = PyUnicode_AsEncodedString(string, NULL, "surrogatepass")))
            PyBytes_AsStringAndSize(encoded, &bytes, &size);
        Py_XDECREF(string);
    }
    bool ok = bytes && reserve(text, (size_t)size);
    if (ok) {
        char *out = text->data + text->size;
        for (Py_ssize_t i = 0; i < size; i++) out[i] = bytes[i] | (lower & ((uint8_t)(bytes[i] - 'A') < 26)) << 5;
        text->size += (size_t)size;
    }
    Py_XDECREF(encoded);
    return ok;
}

/* Pour a list of `count` rows of tokens, which some other step has made, into `sink`. */
static Outcome pour_tokens(PyObject *list, size_t count, bool lower, Sink *sink) {
    Buffer text = {0}, spans = {0};
    bool ok = true;
    for (size_t row = 0; ok && row < count; row++) {
        PyObject *given = PyList_GetItem(list, (Py_ssize_t)row);
        PyObject *tokens = !given                     ? NULL
                           : PyList_CheckExact(given) ? Py_NewRef(given)
                                                      : PySequence_List(given);
        ok = tokens != NULL;
        text.size = spans.size = 0;
        for (Py_ssize_t i = 0; ok && i < PyList_Size(tokens); i++) {
            size_t start = text.size;
            ok = append_string(&text, PyList_GetItem(tokens, i), lower) &&
                 append(&spans, &(Row){start, text.size - start}, sizeof(Row));
        }
        Py_XDECREF(tokens);
        ok = ok && pour_row(sink, (Tokens){text.data, (Row *)spans.data, spans.size / sizeof(Row)},
                            &sink->offsets[row + 1]);
    }
    free(text.data);
    free(spans.data);
    return ok ? DONE : FAILED;
}
