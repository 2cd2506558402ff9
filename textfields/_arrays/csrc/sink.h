/* Where tokens go: through the transforms, and then to their ids or their counts. */
#pragma once

#include "transforms.h"

/* Ids go to `ids` and `offsets`. If `counting`, tokens go into the table itself, and get ids only
   if also `numbering`. */
typedef struct {
    Table *table;
    bool counting, numbering;
    Transform *transforms;
    size_t transform_count;
    int32_t missing, buckets; /* with buckets, an unknown token is hashed to an id past the table's */
    size_t enough;            /* unless it is 0, look-ups may stop once `ids` has this many bytes */
    Buffer ids;
    int64_t *offsets;
} Sink;

static uint32_t crc_table[256];

static void init_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
        crc_table[byte] = crc;
    }
}

/* The same as zlib.crc32. */
static uint32_t crc_of(const Key *key) {
    uint32_t crc = UINT32_MAX;
    for (size_t at = 0; at < key->size; at++) crc = crc >> 8 ^ crc_table[(uint8_t)(crc ^ key->token[at])];
    return ~crc;
}

/* Pour tokens that need no transform. They are `spans` if `starts` is NULL. False if memory ran out. */
ALWAYS_INLINE bool pour(Sink *sink, const char *text, const uint32_t *starts, const uint32_t *ends,
                        const Row *spans, size_t tokens) {
    const bool keeps_ids = !sink->counting || sink->numbering;
    if (keeps_ids && !reserve(&sink->ids, 4 * tokens)) return false;
    const int32_t missing = sink->buckets ? -1 : sink->missing;
    Key keys[AHEAD];
    for (size_t done = 0, count; (count = tokens - done < AHEAD ? tokens - done : AHEAD); done += count) {
        const Table table = *sink->table; /* a copy, which the compiler can keep in registers */
        for (size_t i = 0, at = done; i < count; i++, at++) {
            keys[i] = starts ? key_of(text + starts[at], ends[at] - starts[at])
                             : key_of(text + spans[at].start, spans[at].length);
            prefetch(&table, &keys[i]);
        }
        int32_t unkept[AHEAD], *ids = keeps_ids ? (int32_t *)(sink->ids.data + sink->ids.size) : unkept;
        if (!sink->counting)
            for (size_t i = 0; i < count; i++) ids[i] = id_of(&table, &keys[i], missing);
        else if (!count_tokens(sink->table, keys, count, ids)) return false;
        if (!keeps_ids) continue;
        for (size_t i = 0; sink->buckets && i < count; i++)
            if (ids[i] < 0) ids[i] = (int32_t)(table.size + crc_of(&keys[i]) % (uint32_t)sink->buckets);
        sink->ids.size += 4 * count;
        if (sink->enough && sink->ids.size >= sink->enough) break;
    }
    return true;
}

/* Pour each token of `from`, in the order of its ids. False if memory ran out. */
static bool pour_table(Sink *sink, const Table *from) {
    const int64_t *offsets = (const int64_t *)from->offsets.data;
    Row spans[AHEAD];
    for (size_t id = 0, count; id < from->size;) {
        for (count = 0; count < AHEAD && id < from->size; count++, id++)
            spans[count] = (Row){(size_t)offsets[id], (size_t)(offsets[id + 1] - offsets[id])};
        if (!pour(sink, from->blob.data, NULL, NULL, spans, count)) return false;
    }
    return true;
}

/* Transform and pour the tokens of one row, and write where its ids end. False if memory ran out. */
static bool pour_row(Sink *sink, Tokens tokens, int64_t *end) {
    for (size_t i = 0; i < sink->transform_count; i++)
        if (!transform_tokens(&sink->transforms[i], &tokens)) return false;
    bool ok = pour(sink, tokens.text, NULL, NULL, tokens.spans, tokens.count);
    *end = (int64_t)sink->ids.size / 4;
    return ok;
}
