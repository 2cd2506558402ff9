/* Columns out of CSV and JSON Lines. Only regular records are handled: for anything else, errors
   included, a call gives None and leaves the whole block to Python. */
#pragma once

#include "lines.h"

typedef struct {
    const char *start;
    Py_ssize_t size;
    PyObject *text;
} Cell;

typedef struct {
    const char *at, *end; /* the block ends with LF, so `at` can always be read inside a record */
    Buffer text;          /* a cell without its escapes */
    Cell recent[64];      /* short cells such as labels, so that equal ones share a str and its hash */
} Parser;

ALWAYS_INLINE const char *find_byte(const char *at, const char *end, char byte) {
    const char *found = at < end ? memchr(at, byte, (size_t)(end - at)) : NULL;
    return found ? found : end;
}

/* The text that has been collected, and then that from `start` to `stop`. */
static PyObject *finish_text(Parser *p, const char *start, const char *stop) {
    Py_ssize_t size = stop - start;
    if (!p->text.size && (!size || size > 32)) return PyUnicode_DecodeUTF8(start, size, NULL);
    if (!p->text.size) {
        Cell *slot = &p->recent[(size_t)(size + 5 * start[0] + 11 * stop[-1]) % 64];
        if (!slot->text || slot->size != size || memcmp(slot->start, start, (size_t)size)) {
            Py_XDECREF(slot->text);
            slot->start = start, slot->size = size, slot->text = PyUnicode_DecodeUTF8(start, size, NULL);
        }
        return Py_XNewRef(slot->text);
    }
    if (!append(&p->text, start, (size_t)size)) return NULL;
    return PyUnicode_DecodeUTF8(p->text.data, (Py_ssize_t)p->text.size, NULL);
}

/* Put `value`, which may be NULL, in a row of a column. It takes over the reference. */
static bool store(PyObject *columns, Py_ssize_t column, Py_ssize_t row, PyObject *value) {
    return value && PyList_SetItem(PyList_GetItem(columns, column), row, value) == 0;
}

/* `count` lists of `rows` empty slots, if the block can hold that many rows. */
static PyObject *start_parser(Parser *p, PyObject *block, Py_ssize_t count, Py_ssize_t rows) {
    Py_ssize_t size = PyBytes_Size(block);
    *p = (Parser){PyBytes_AsString(block), PyBytes_AsString(block) + size};
    if (!size || p->end[-1] != '\n' || rows < 0 || rows > size) return NULL;
    PyObject *columns = PyList_New(count);
    for (Py_ssize_t i = 0; columns && i < count; i++) {
        PyObject *column = PyList_New(rows);
        if (!column || PyList_SetItem(columns, i, column) < 0) Py_CLEAR(columns);
    }
    return columns;
}

static PyObject *finish_parser(Parser *p, PyObject *columns, bool ok) {
    free(p->text.data);
    for (size_t slot = 0; slot < 64; slot++) Py_XDECREF(p->recent[slot].text);
    if (ok && p->at == p->end) return columns;
    Py_XDECREF(columns);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* One record of `width` cells. `wanted` has a byte for each, which is 0 to skip it. */
static bool parse_record(Parser *p, char delimiter, bool quoting, const char *wanted, Py_ssize_t width,
                         PyObject *columns, Py_ssize_t row) {
    const char *line_end = find_byte(p->at, p->end, '\n');
    for (Py_ssize_t cell = 0, column = 0; cell < width; cell++) {
        if (p->at == p->end) return false;
        const char *start = p->at, *stop, *next;
        p->text.size = 0;
        if (quoting && *start == '"') {
            for (start++; (stop = find_byte(start, p->end, '"')) < p->end && stop[1] == '"'; start = stop + 2)
                if (!append(&p->text, start, (size_t)(stop + 1 - start))) return false;
            if (stop == p->end) return false;
            next = stop + 1 + (stop[1] == '\r' && stop[2] == '\n');
            if (line_end < next) line_end = find_byte(next, p->end, '\n');
        } else {
            stop = next = find_byte(start, line_end, delimiter);
            while (next == line_end && stop > start && stop[-1] == '\r') stop--;
        }
        if (*next != (cell + 1 < width ? delimiter : '\n')) return false;
        if (wanted[cell] && !store(columns, column++, row, finish_text(p, start, stop))) return false;
        p->at = next + 1;
    }
    return true;
}

/* csv_columns(bytes, rows, delimiter, quoting, wanted) -> a list of str for each wanted cell, or None */
static PyObject *csv_columns(PyObject *module, PyObject *args) {
    PyObject *block;
    Py_ssize_t rows, width, count = 0;
    const char *wanted;
    char delimiter;
    int quoting;
    if (!PyArg_ParseTuple(args, "Sncpy#", &block, &rows, &delimiter, &quoting, &wanted, &width)) return NULL;
    for (Py_ssize_t cell = 0; cell < width; cell++) count += wanted[cell] != 0;
    Parser p;
    PyObject *columns = start_parser(&p, block, count, rows);
    bool ok = columns && delimiter != '\n';
    for (Py_ssize_t row = 0; ok && row < rows; row++)
        ok = parse_record(&p, delimiter, quoting, wanted, width, columns, row);
    return finish_parser(&p, columns, ok);
}

/* Pass any white space and then `byte`, if it is there. */
ALWAYS_INLINE bool skip_past(Parser *p, char byte) {
    while (*p->at == ' ' || *p->at == '\t' || *p->at == '\r') p->at++;
    return *p->at == byte && ++p->at;
}

/* The code unit of an escape such as \u00e9, or -1. */
static int32_t parse_code_unit(const char *at) {
    if (at[0] != '\\' || at[1] != 'u') return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!is_digit(at[i]) && (unsigned)((at[i] | 32) - 'a') >= 6) return -1;
        unit = 16 * unit + (is_digit(at[i]) ? at[i] - '0' : (at[i] | 32) - 'a' + 10);
    }
    return unit;
}

/* Add the character that is escaped at `p->at` to the text. A lone surrogate is left to Python. */
static bool parse_escape(Parser *p) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int32_t code = parse_code_unit(p->at);
    if (code < 0) {
        const char *letter = memchr(letters, p->at[1], sizeof letters - 1);
        p->at += 2;
        return letter && append(&p->text, meanings + (letter - letters), 1);
    }
    p->at += 6;
    if (code >> 11 == 0xD800 >> 11) {
        int32_t low = parse_code_unit(p->at);
        if (code >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) return false;
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
        p->at += 6;
    }
    int size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char bytes[4];
    for (int i = size - 1; i > 0; i--, code >>= 6) bytes[i] = 0x80 | (code & 63);
    bytes[0] = (unsigned char)(size == 1 ? code : 0xF00 >> size | code);
    return append(&p->text, bytes, (size_t)size);
}

/* A string, a number, true, false or null. NULL for any other value. */
static PyObject *parse_scalar(Parser *p, const char *line_end, bool is_wanted) {
    if (skip_past(p, '"')) {
        p->text.size = 0;
        for (const char *quote = find_byte(p->at, line_end, '"'); quote < line_end;) {
            const char *start = p->at, *escape = *start == '\\' ? start : find_byte(start, quote, '\\');
            p->at = escape + (escape == quote);
            if (escape == quote) return is_wanted ? finish_text(p, start, quote) : Py_NewRef(Py_None);
            if (!append(&p->text, start, (size_t)(escape - start)) || !parse_escape(p)) break;
            if (quote < p->at) quote = find_byte(p->at, line_end, '"');
        }
        return NULL;
    }
    const char *start = p->at, *digits = start + (*start == '-'), *at = digits;
    if (!strncmp(start, "null", 4)) return p->at += 4, Py_NewRef(Py_None);
    if (!strncmp(start, "true", 4)) return p->at += 4, Py_NewRef(Py_True);
    if (!strncmp(start, "false", 5)) return p->at += 5, Py_NewRef(Py_False);
    while (is_digit(*at)) at++;
    if (at == digits || at - digits > 18 || (*digits == '0' && at - digits > 1)) return NULL;
    p->at = at;
    if (*at != '.' && (*at | 32) != 'e') return PyLong_FromLongLong(strtoll(start, NULL, 10));
    if (*at == '.' && !is_digit(at[1])) return NULL;
    double value = PyOS_string_to_double(start, (char **)&p->at, NULL);
    return PyErr_Occurred() ? NULL : PyFloat_FromDouble(value);
}

/* One line with an object that has all `names`. Of a repeated key, the last value counts. */
static bool parse_object(Parser *p, PyObject *names, PyObject *columns, Py_ssize_t row) {
    const char *line_end = find_byte(p->at, p->end, '\n');
    Py_ssize_t count = PyTuple_Size(names);
    if (line_end == p->end || !skip_past(p, '{')) return false;
    do {
        if (!skip_past(p, '"')) return false;
        const char *key = p->at;
        while (*p->at != '"' && *p->at != '\\' && *p->at != '\n') p->at++;
        Py_ssize_t size = p->at - key, column = 0, name_size;
        if (!skip_past(p, '"') || !skip_past(p, ':')) return false;
        for (char *name; column < count; column++) {
            if (PyBytes_AsStringAndSize(PyTuple_GetItem(names, column), &name, &name_size) < 0) return false;
            if (name_size == size && !memcmp(name, key, (size_t)size)) break;
        }
        PyObject *value = parse_scalar(p, line_end, column < count);
        if (column < count ? !store(columns, column, row, value) : !value) return false;
        if (column == count) Py_DECREF(value);
    } while (skip_past(p, ','));
    for (Py_ssize_t column = 0; column < count; column++)
        if (!PyList_GetItem(PyList_GetItem(columns, column), row)) return false;
    return skip_past(p, '}') && skip_past(p, '\n');
}

/* json_columns(bytes, rows, names as a tuple of bytes) -> a list of values for each name, or None */
static PyObject *json_columns(PyObject *module, PyObject *args) {
    PyObject *block, *names;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(args, "SnO!", &block, &rows, &PyTuple_Type, &names)) return NULL;
    Parser p;
    PyObject *columns = start_parser(&p, block, PyTuple_Size(names), rows);
    bool ok = columns != NULL;
    for (Py_ssize_t row = 0; ok && row < rows; row++) ok = parse_object(&p, names, columns, row);
    return finish_parser(&p, columns, ok);
}
