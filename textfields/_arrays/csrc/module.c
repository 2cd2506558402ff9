/* The kernel as Python sees it. It uses the stable ABI, and links to neither torch nor NumPy:
   arrays come in through the buffer protocol and go out as bytearrays. _kernel.pyi lists the calls. */

#include "arrays.h"
#include "delimited.h"
#include "lines.h"
#include "ranking.h"
#include "records.h"
#include "truncate.h"

typedef struct {
    PyObject_HEAD
    Table table;
} TableObject;

static Table *table_of(PyObject *self) { return &((TableObject *)self)->table; }

static PyObject *failure(void) { return PyErr_Occurred() ? NULL : PyErr_NoMemory(); }

/* Copy and check the tokens. Counts start at zero if there are none. */
static bool fill_table(Table *table, const Ragged *tokens, const Py_buffer *counts) {
    size_t size = table->size = row_count(tokens);
    if (!append(&table->blob, tokens->values.buf, (size_t)tokens->values.len) ||
        !append(&table->offsets, tokens->offsets.buf, (size_t)tokens->offsets.len) ||
        !(table->counts.data = calloc(8 * size + SLACK, 1)))
        return false;
    table->counts.size = table->counts.capacity = 8 * size;
    Row row;
    Ragged copy = {.offsets = {.buf = table->offsets.data, .len = (Py_ssize_t)table->offsets.size}};
    bool fits =
        table->offsets.size == 8 * (size + 1) && load64(table->offsets.data + 8 * size) == table->blob.size;
    for (size_t id = 0; fits && id < size; id++) fits = row_of(&copy, id, table->blob.size, &row);
    if (!fits || (counts->len && (size_t)counts->len != 8 * size)) return bad_offsets();
    if (counts->len) memcpy(table->counts.data, counts->buf, 8 * size);

    PyThreadState *saved = release_gil_if_large(table->blob.size);
    int64_t entered = make_slots(table);
    take_gil_back(saved);
    if (entered >= 0 && (size_t)entered < size) PyErr_SetString(PyExc_ValueError, "a token is there twice");
    return entered == (int64_t)size;
}

static PyObject *table_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    Ragged tokens;
    Py_buffer counts;
    if (!PyArg_ParseTuple(args, "y*y*y*", &tokens.values, &tokens.offsets, &counts)) return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !fill_table(table_of(self), &tokens, &counts)) Py_CLEAR(self);
    PyBuffer_Release(&counts);
    release(&tokens);
    return self ? self : failure();
}

static void table_dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    free_table(table_of(self));
    PyObject_Free(self);
    Py_DECREF((PyObject *)type);
}

/* Read a tuple of (kind, min_n, max_n, keep_tokens, table of stop words or None) into `sink`. */
static bool read_transforms(PyObject *given, PyTypeObject *table_type, Sink *sink) {
    size_t count = (size_t)PyTuple_Size(given);
    if (count && !(sink->transforms = calloc(count, sizeof(Transform)))) return false;
    for (; sink->transform_count < count; sink->transform_count++) {
        Transform *step = &sink->transforms[sink->transform_count];
        PyObject *words;
        if (!PyArg_ParseTuple(PyTuple_GetItem(given, (Py_ssize_t)sink->transform_count), "iiipO", &step->kind,
                              &step->min_n, &step->max_n, &step->keep_tokens, &words))
            return false;
        if (step->kind == STOP_WORDS ? Py_TYPE(words) != table_type : step->min_n < 1 || step->max_n < 1)
            return PyErr_SetString(PyExc_ValueError, "not a transform"), false;
        if (step->kind == STOP_WORDS) step->stop_words = table_of(words);
    }
    return true;
}

/* `find`, `count` and `number`. A tokenizer of -1 says that the rows are tokens already. */
static PyObject *pour_rows(PyObject *self, PyObject *args, bool counting, bool numbering) {
    Sink sink = {.table = table_of(self), .counting = counting, .numbering = numbering};
    PyObject *rows, *transforms, *result;
    int tokenizer, lower;
    Py_ssize_t needed = 0;
    if (!PyArg_ParseTuple(args, counting ? "OipO!" : "OipO!i|in", &rows, &tokenizer, &lower,
                          &PyTuple_Type, &transforms, &sink.missing, &sink.buckets, &needed))
        return NULL;
    if (tokenizer >= TOKENIZERS || !describe_page) Py_RETURN_NONE;
    size_t count = (size_t)(PyList_Check(rows) ? PyList_Size(rows) : PyObject_Size(rows));
    if (count == SIZE_MAX) return NULL;
    PyObject *offsets = new_array(count + 1, 1, 8, &sink.offsets);
    if (!offsets) return NULL;
    sink.offsets[0] = 0;
    Mode mode = {tokenizer, lower || tokenizer == BASIC_ENGLISH};
    Outcome outcome = read_transforms(transforms, Py_TYPE(self), &sink)
                          ? pour_column(rows, count, needed, mode, &sink)
                          : FAILED;
    if (outcome != DONE) result = outcome == FAILED ? failure() : Py_NewRef(Py_None);
    else if (counting && !numbering) result = Py_NewRef(Py_True);
    else result = Py_BuildValue("NO", array_of(&sink.ids), offsets);
    Py_DECREF(offsets);
    while (sink.transform_count) free_transform(&sink.transforms[--sink.transform_count]);
    free(sink.transforms);
    free(sink.ids.data);
    return result;
}

static PyObject *table_find(PyObject *self, PyObject *args) { return pour_rows(self, args, false, false); }

static PyObject *table_count(PyObject *self, PyObject *args) { return pour_rows(self, args, true, false); }

static PyObject *table_number(PyObject *self, PyObject *args) { return pour_rows(self, args, true, true); }

/* The id here of each token of another table. */
static PyObject *table_translate(PyObject *self, PyObject *args) {
    Sink sink = {.table = table_of(self)};
    PyObject *other;
    if (!PyArg_ParseTuple(args, "O!ii", Py_TYPE(self), &other, &sink.missing, &sink.buckets)) return NULL;
    PyThreadState *saved = release_gil_if_large(table_of(other)->blob.size);
    bool ok = pour_table(&sink, table_of(other));
    take_gil_back(saved);
    PyObject *result = ok ? array_of(&sink.ids) : failure();
    free(sink.ids.data);
    return result;
}

static PyObject *contents_of(const Table *table) {
    return Py_BuildValue("y#NN", table->blob.data, (Py_ssize_t)table->blob.size, array_of(&table->offsets),
                         array_of(&table->counts));
}

static PyObject *table_contents(PyObject *self, PyObject *unused) { return contents_of(table_of(self)); }

/* The slot stays taken, so that searches go on past it, but no token has its head. */
static PyObject *table_pop(PyObject *self, PyObject *string) {
    Table *table = table_of(self);
    Buffer token = {0};
    Slot *slot = NULL;
    if (append_string(&token, string, false)) {
        Key key = key_of(token.data, token.size);
        slot = slot_for(table, &key);
    }
    free(token.data);
    if (!slot) return failure();
    int64_t count = 0;
    if (slot->number) {
        count = counts_of(table)[slot->number - 1];
        counts_of(table)[slot->number - 1] = 0;
        slot->first = UINT64_C(0xFEFEFEFEFEFEFEFE);
    }
    return PyLong_FromLongLong(count);
}

static PyObject *table_merge(PyObject *self, PyObject *other) {
    if (Py_TYPE(other) != Py_TYPE(self) || other == self)
        return PyErr_Format(PyExc_TypeError, "expected another table");
    const Table *from = table_of(other);
    PyThreadState *saved = release_gil_if_large(from->blob.size);
    bool ok = merge_counts(table_of(self), from);
    take_gil_back(saved);
    return ok ? Py_NewRef(Py_None) : failure();
}

static PyObject *table_ranked(PyObject *self, PyObject *args) {
    long long min_count;
    Py_ssize_t most;
    if (!PyArg_ParseTuple(args, "Ln", &min_count, &most)) return NULL;
    Table ranked = {0};
    PyThreadState *saved = release_gil_if_large(table_of(self)->blob.size);
    bool ok = rank_tokens(table_of(self), min_count, (size_t)most, &ranked);
    take_gil_back(saved);
    PyObject *result = ok ? contents_of(&ranked) : failure();
    free_table(&ranked);
    return result;
}

/* Only the first call counts, since tables that exist depend on the key. */
static PyObject *set_up(PyObject *module, PyObject *args) {
    PyObject *describe;
    unsigned long long first, second;
    if (!PyArg_ParseTuple(args, "OKK", &describe, &first, &second)) return NULL;
    if (!describe_page) describe_page = Py_NewRef(describe), hash_key[0] = first, hash_key[1] = second;
    Py_RETURN_NONE;
}

static PyMethodDef table_methods[] = {
    {"find", table_find, METH_VARARGS, NULL},
    {"count", table_count, METH_VARARGS, NULL},
    {"number", table_number, METH_VARARGS, NULL},
    {"translate", table_translate, METH_VARARGS, NULL},
    {"contents", table_contents, METH_NOARGS, NULL},
    {"pop", table_pop, METH_O, NULL},
    {"merge", table_merge, METH_O, NULL},
    {"ranked", table_ranked, METH_VARARGS, NULL},
    {0},
};
static PyType_Slot table_slots[] = {
    {Py_tp_new, table_new},
    {Py_tp_dealloc, table_dealloc},
    {Py_tp_methods, table_methods},
    {0},
};
static PyType_Spec table_spec = {"textfields._arrays._kernel.Table", sizeof(TableObject), 0,
                                 Py_TPFLAGS_DEFAULT, table_slots};

static PyMethodDef functions[] = {
    {"set_up", set_up, METH_VARARGS, NULL},
    {"pad", pad, METH_VARARGS, NULL},
    {"gather", gather, METH_VARARGS, NULL},
    {"frame", frame, METH_VARARGS, NULL},
    {"line_ends", line_ends, METH_VARARGS, NULL},
    {"is_utf8", is_utf8, METH_VARARGS, NULL},
    {"decode_texts", decode_texts, METH_VARARGS, NULL},
    {"csv_marks", csv_marks, METH_VARARGS, NULL},
    {"csv_columns", csv_columns, METH_VARARGS, NULL},
    {"json_columns", json_columns, METH_VARARGS, NULL},
    {"parse_vectors", parse_vectors, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernel", .m_size = -1,
                                 .m_methods = functions};

/* The stable ABI has no test for ASCII, but it does give the C function behind `str.isascii`. */
static bool find_str_isascii(void) {
    PyObject *empty = PyUnicode_FromString("");
    PyObject *method = empty ? PyObject_GetAttrString(empty, "isascii") : NULL;
    if (method && PyCFunction_Check(method) && PyCFunction_GetFlags(method) == METH_NOARGS)
        str_isascii = PyCFunction_GetFunction(method);
    Py_XDECREF(method);
    Py_XDECREF(empty);
    if (!str_isascii) PyErr_SetString(PyExc_ImportError, "str.isascii is not a plain C method here");
    return str_isascii != NULL;
}

PyMODINIT_FUNC PyInit__kernel(void) {
    init_spellings();
    init_bit_places();
    init_crc_table();
    PyObject *module = find_str_isascii() ? PyModule_Create(&definition) : NULL;
    PyObject *type = module ? PyType_FromSpec(&table_spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "Table", type) < 0) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
