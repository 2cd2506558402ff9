/* Columns out of CSV and JSON Lines. Only regular records are handled: for anything else, errors
   included, a call gives None and leaves the whole block to Python.

   A column of texts is given as the blob and the offsets of a `Strings`, and any other as a list. */
#pragma once

#include "lines.h"
#include "utf8.h"

/* The cells of one column so far. */
typedef struct {
    Buffer text;      /* without escapes */
    int64_t *offsets; /* that of a row's end is -1 until the row has this cell */
    PyObject *others; /* a list with the values that are not texts, once there is one */
} Cells;

typedef struct {
    const char *at, *end; /* the block ends with LF, so `at` can always be read inside a record */
    Py_ssize_t rows, count;
    Cells *columns; /* `count` of them, and one more whose text is thrown away */
} Parser;

ALWAYS_INLINE const char *find_byte(const char *at, const char *end, char byte) {
    const char *found = at < end ? memchr(at, byte, (size_t)(end - at)) : NULL;
    return found ? found : end;
}

/* Make `count` columns, if the block can hold that many rows. */
static bool start_parser(Parser *p, PyObject *block, Py_ssize_t count, Py_ssize_t rows) {
    Py_ssize_t size = PyBytes_Size(block);
    *p = (Parser){PyBytes_AsString(block), PyBytes_AsString(block) + size, rows, count};
    if (!size || p->end[-1] != '\n' || rows < 0 || rows > size) return false;
    if (!(p->columns = calloc((size_t)count + 1, sizeof(Cells)))) return false;
    for (Cells *cells = p->columns; cells < p->columns + count; cells++) {
        /* With few columns, each has room for all the text, so that none is copied as it grows. */
        if (!(cells->offsets = malloc(8 * ((size_t)rows + 1))) || !reserve(&cells->text, count <= 4 ? (size_t)size : 0))
            return false;
        cells->offsets[0] = 0;
    }
    return true;
}

static PyObject *finish_column(const Cells *cells, Py_ssize_t rows) {
    Ragged texts = {{.buf = cells->text.data, .len = (Py_ssize_t)cells->text.size},
                    {.buf = cells->offsets, .len = 8 * (rows + 1)}};
    if (cells->others) return fill_with_texts(cells->others, &texts) ? Py_NewRef(cells->others) : NULL;
    return Py_BuildValue("y#y#", texts.values.buf, texts.values.len, texts.offsets.buf, texts.offsets.len);
}

static PyObject *finish_parser(Parser *p, bool ok) {
    PyObject *columns = ok && p->at == p->end ? PyList_New(p->count) : NULL;
    for (Py_ssize_t i = 0; p->columns && i <= p->count; i++) {
        if (columns && i < p->count) {
            PyObject *column = finish_column(&p->columns[i], p->rows);
            if (!column || PyList_SetItem(columns, i, column) < 0) Py_CLEAR(columns);
        }
        free(p->columns[i].text.data);
        free(p->columns[i].offsets);
        Py_XDECREF(p->columns[i].others);
    }
    free(p->columns);
    return columns || PyErr_Occurred() ? columns : Py_NewRef(Py_None);
}

/* One record of `width` cells. `wanted` has a byte for each, which is 0 to skip it. Needs no GIL. */
static bool parse_record(Parser *p, char delimiter, bool quoting, const char *wanted, Py_ssize_t width,
                         Py_ssize_t row) {
    const char *line_end = find_byte(p->at, p->end, '\n');
    Cells *cells = p->columns;
    for (Py_ssize_t cell = 0; cell < width; cell++) {
        if (p->at == p->end) return false;
        const char *start = p->at, *stop, *next;
        if (quoting && *start == '"') {
            for (start++; (stop = find_byte(start, p->end, '"')) < p->end && stop[1] == '"'; start = stop + 2)
                if (wanted[cell] && !append(&cells->text, start, (size_t)(stop + 1 - start))) return false;
            if (stop == p->end) return false;
            next = stop + 1 + (stop[1] == '\r' && stop[2] == '\n');
            if (line_end < next) line_end = find_byte(next, p->end, '\n');
        } else {
            stop = next = find_byte(start, line_end, delimiter);
            while (next == line_end && stop > start && stop[-1] == '\r') stop--;
        }
        if (*next != (cell + 1 < width ? delimiter : '\n')) return false;
        p->at = next + 1;
        if (!wanted[cell]) continue;
        if (!append(&cells->text, start, (size_t)(stop - start))) return false;
        cells->offsets[row + 1] = (int64_t)cells->text.size;
        cells++;
    }
    return true;
}

/* csv_columns(bytes, rows, delimiter, quoting, wanted) -> a column for each wanted cell, or None */
static PyObject *csv_columns(PyObject *module, PyObject *args) {
    PyObject *block;
    Py_ssize_t rows, width, count = 0;
    const char *wanted;
    char delimiter;
    int quoting;
    if (!PyArg_ParseTuple(args, "Sncpy#", &block, &rows, &delimiter, &quoting, &wanted, &width)) return NULL;
    for (Py_ssize_t cell = 0; cell < width; cell++) count += wanted[cell] != 0;
    Parser p;
    bool ok = start_parser(&p, block, count, rows) && delimiter != '\n';
    PyThreadState *saved = release_gil_if_large((size_t)(p.end - p.at));
    for (Py_ssize_t row = 0; ok && row < rows; row++)
        ok = parse_record(&p, delimiter, quoting, wanted, width, row);
    take_gil_back(saved);
    return finish_parser(&p, ok);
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

/* Add the character that is escaped at `p->at` to `text`. A lone surrogate is left to Python. */
static bool parse_escape(Parser *p, Buffer *text) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    int32_t code = parse_code_unit(p->at);
    if (code < 0) {
        const char *letter = memchr(letters, p->at[1], sizeof letters - 1);
        p->at += 2;
        return letter && append(text, meanings + (letter - letters), 1);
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
    return append(text, bytes, (size_t)size);
}

/* Add the rest of a string, whose opening quote has been passed, to `text`. */
static bool parse_string(Parser *p, const char *line_end, Buffer *text) {
    for (const char *quote = find_byte(p->at, line_end, '"'); quote < line_end;) {
        const char *start = p->at, *escape = *start == '\\' ? start : find_byte(start, quote, '\\');
        p->at = escape + (escape == quote);
        if (!append(text, start, (size_t)(escape - start))) break;
        if (escape == quote) return true;
        if (!parse_escape(p, text)) break;
        if (quote < p->at) quote = find_byte(p->at, line_end, '"');
    }
    return false;
}

/* A number, true, false or null. NULL for any other value. */
static PyObject *parse_scalar(Parser *p) {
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

/* The value of `column` in this row, in place of any that it had. */
static bool parse_value(Parser *p, const char *line_end, Py_ssize_t column, Py_ssize_t row) {
    Cells *cells = &p->columns[column];
    const bool is_wanted = column < p->count, is_text = skip_past(p, '"');
    cells->text.size = is_wanted ? (size_t)cells->offsets[row] : 0;
    PyObject *value = is_text ? NULL : parse_scalar(p);
    if (is_text ? !parse_string(p, line_end, &cells->text) : !value) return false;
    if (!is_wanted || (value && !cells->others && !(cells->others = PyList_New(p->rows)))) {
        Py_XDECREF(value);
        return !is_wanted;
    }
    cells->offsets[row + 1] = (int64_t)cells->text.size;
    return !cells->others || PyList_SetItem(cells->others, row, value) == 0;
}

/* One line with an object that has all `names`. Of a repeated key, the last value counts. */
static bool parse_object(Parser *p, PyObject *names, Py_ssize_t row) {
    const char *line_end = find_byte(p->at, p->end, '\n');
    const Py_ssize_t count = p->count;
    for (Py_ssize_t column = 0; column < count; column++) p->columns[column].offsets[row + 1] = -1;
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
        if (!parse_value(p, line_end, column, row)) return false;
    } while (skip_past(p, ','));
    for (Py_ssize_t column = 0; column < count; column++)
        if (p->columns[column].offsets[row + 1] < 0) return false;
    return skip_past(p, '}') && skip_past(p, '\n');
}

/* json_columns(bytes, rows, names as a tuple of bytes) -> a column for each name, or None */
static PyObject *json_columns(PyObject *module, PyObject *args) {
    PyObject *block, *names;
    Py_ssize_t rows;
    if (!PyArg_ParseTuple(args, "SnO!", &block, &rows, &PyTuple_Type, &names)) return NULL;
    Parser p;
    bool ok = start_parser(&p, block, PyTuple_Size(names), rows);
    for (Py_ssize_t row = 0; ok && row < rows; row++) ok = parse_object(&p, names, row);
    return finish_parser(&p, ok);
}
