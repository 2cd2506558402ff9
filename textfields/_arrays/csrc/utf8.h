/* A column of texts as `Strings` has it: UTF-8 end to end, and int64 offsets. See strings.py. */
#pragma once

#include "common.h"

typedef uint8_t Bytes __attribute__((vector_size(16)));

ALWAYS_INLINE Bytes load_bytes(const uint8_t *at) {
    Bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

ALWAYS_INLINE bool has_high_bit(Bytes bytes) {
    return (load64(&bytes) | load64((char *)&bytes + 8)) & UINT64_C(0x8080808080808080);
}

ALWAYS_INLINE bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/* Whether any of 64 bytes is wrong after the three that precede it. */
ALWAYS_INLINE bool has_flaws(const uint8_t *block) {
    Bytes all = load_bytes(block - 3), flaws = {0};
    for (int i = 0; i < 64; i += 16) all |= load_bytes(block + i);
    if (!has_high_bit(all)) return false;
    for (const uint8_t *at = block; at < block + 64; at += 16) {
        Bytes byte = load_bytes(at), before = load_bytes(at - 1);
        flaws |= (Bytes)((((before >= 0xC0) | (load_bytes(at - 2) >= 0xE0) | (load_bytes(at - 3) >= 0xF0)) ^
                          ((byte & 0xC0) == 0x80)) |
                         ((byte & 0xFE) == 0xC0) | (byte >= 0xF5) |
                         /* too long a form, a surrogate, or past the last code point */
                         ((before == 0xE0) & ((byte & 0x20) == 0)) | ((before == 0xED) & (byte >= 0xA0)) |
                         ((before == 0xF0) & ((byte & 0x30) == 0)) | ((before == 0xF4) & (byte >= 0x90)));
    }
    return has_high_bit(flaws);
}

/* Whether Python's strict decoder takes these bytes. */
static bool is_valid_utf8(const char *text, size_t size) {
    for (size_t at = 0; at <= size; at += 64) {
        const uint8_t *block = (const uint8_t *)text + at;
        uint8_t padded[3 + 64];
        if (RARELY(!at || size - at < 64)) {
            size_t before = at ? 3 : 0;
            memset(padded, 0, sizeof padded);
            memcpy(padded + 3 - before, block - before, before + (size - at < 64 ? size - at : 64));
            block = padded + 3;
        }
        if (has_flaws(block)) return false;
    }
    return true;
}

/* Whether `count + 1` offsets rise within `bytes`, and have valid UTF-8 between them. */
static bool are_valid_texts(const char *bytes, size_t size, const char *offsets, size_t count) {
    uint64_t first = load64(offsets), last = first;
    for (size_t i = 0; i <= count; i++) {
        uint64_t offset = load64(offsets + 8 * i);
        if (offset < last || offset > size || (offset < size && is_continuation(bytes[offset]))) return false;
        last = offset;
    }
    return is_valid_utf8(bytes + first, last - first);
}

/* The code point at `*at` in valid UTF-8, where no ASCII is. Moves `*at` past it. */
ALWAYS_INLINE Py_UCS4 decode_character(const uint8_t *text, size_t *at) {
    const uint8_t *bytes = text + *at;
    Py_UCS4 two = (Py_UCS4)(bytes[0] & 31) << 6 | (bytes[1] & 63);
    if (bytes[0] < 0xE0) return *at += 2, two;
    Py_UCS4 three = two << 6 | (bytes[2] & 63);
    if (bytes[0] < 0xF0) return *at += 3, three;
    return *at += 4, (three & 0x7FFF) << 6 | (bytes[3] & 63);
}

/* is_utf8(bytes[, offsets]) -> whether all the bytes are UTF-8, or each text between the offsets is */
static PyObject *is_utf8(PyObject *module, PyObject *args) {
    Ragged texts = {0};
    if (!PyArg_ParseTuple(args, "y*|y*", &texts.values, &texts.offsets)) return NULL;
    const char *bytes = texts.values.len ? texts.values.buf : "";
    size_t size = (size_t)texts.values.len;
    PyThreadState *saved = release_gil_if_large(size);
    bool is_valid = !texts.offsets.obj ? is_valid_utf8(bytes, size)
                                       : texts.offsets.len >= 8 &&
                                             are_valid_texts(bytes, size, texts.offsets.buf, row_count(&texts));
    take_gil_back(saved);
    release(&texts);
    return PyBool_FromLong(is_valid);
}

/* Short texts that were met lately, such as labels, so that equal ones share a str and its hash. */
typedef struct {
    const char *start;
    size_t size;
    PyObject *text;
} Recent;

#define RECENT 256

static PyObject *decode_text(Recent *recent, const char *start, size_t size) {
    if (!size || size > 32) return PyUnicode_DecodeUTF8(start, (Py_ssize_t)size, "surrogatepass");
    Recent *slot = &recent[(size + 5 * (uint8_t)start[0] + 11 * (uint8_t)start[size - 1]) % RECENT];
    if (!slot->text || slot->size != size || memcmp(slot->start, start, size)) {
        Py_XDECREF(slot->text);
        *slot = (Recent){start, size, PyUnicode_DecodeUTF8(start, (Py_ssize_t)size, "surrogatepass")};
    }
    return Py_XNewRef(slot->text);
}

/* Put each row's str in `list`, which is new, wherever it has nothing yet. */
static bool fill_with_texts(PyObject *list, const Ragged *texts) {
    Recent recent[RECENT] = {{0}};
    bool ok = true;
    Row row;
    for (Py_ssize_t i = 0, count = PyList_Size(list); ok && i < count; i++) {
        if (PyList_GetItem(list, i)) continue;
        PyObject *text = row_of(texts, (size_t)i, (size_t)texts->values.len, &row)
                             ? decode_text(recent, (const char *)texts->values.buf + row.start, row.length)
                             : bad_offsets();
        ok = text && PyList_SetItem(list, i, text) == 0;
    }
    for (size_t slot = 0; slot < RECENT; slot++) Py_XDECREF(recent[slot].text);
    return ok;
}

/* decode_texts(bytes, offsets) -> a list of str */
static PyObject *decode_texts(PyObject *module, PyObject *args) {
    Ragged texts;
    if (!PyArg_ParseTuple(args, "y*y*", &texts.values, &texts.offsets)) return NULL;
    PyObject *list = PyList_New((Py_ssize_t)row_count(&texts));
    if (list && !fill_with_texts(list, &texts)) Py_CLEAR(list);
    release(&texts);
    return list;
}
