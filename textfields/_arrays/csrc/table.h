/* An open-addressed table of tokens, which gives ids and keeps counts.

   A slot holds a token's first twelve bytes, so that nearly every look-up touches one cache line.
   The hash is keyed afresh in each process, so tokens cannot be crafted to collide. */
#pragma once

#include "common.h"

#define HEAD 12

typedef struct {
    uint64_t first;
    uint32_t second; /* these two are the head, filled up with 0xFF, which UTF-8 never holds */
    uint32_t number; /* the id plus one, or 0 in an empty slot */
} Slot;

typedef struct {
    Slot *slots;
    size_t mask, size;
    Buffer blob, offsets, counts; /* the tokens by id; offsets and counts are int64 */
} Table;

static uint64_t hash_key[2];

ALWAYS_INLINE uint64_t mix(uint64_t a, uint64_t b) {
    a ^= hash_key[0], b ^= hash_key[1];
#if defined(__SIZEOF_INT128__) && !defined(PORTABLE)
    return a * b ^ (uint64_t)((__uint128_t)a * b >> 64);
#else
    uint64_t high =
        (a >> 32) * (b >> 32) + ((a >> 32) * (uint32_t)b >> 32) + ((b >> 32) * (uint32_t)a >> 32);
    return a * b ^ high;
#endif
}

ALWAYS_INLINE int64_t *counts_of(const Table *table) { return (int64_t *)table->counts.data; }

ALWAYS_INLINE const char *token_of(const Table *table, size_t id, size_t *size) {
    const int64_t *offsets = (const int64_t *)table->offsets.data;
    *size = (size_t)(offsets[id + 1] - offsets[id]);
    return table->blob.data + offsets[id];
}

/* All that is needed to search for a token, which lies in a Buffer and so can be read past its end. */
typedef struct {
    uint64_t first, hash;
    uint32_t second;
    const char *token;
    size_t size;
} Key;

ALWAYS_INLINE uint64_t hash_of_long(const char *token, size_t size) {
    uint64_t hash = mix(size, 0);
    for (size_t at = 0; at + 8 < size; at += 8) hash = mix(load64(token + at), hash);
    return mix(load64(token + size - 8), hash);
}

ALWAYS_INLINE Key key_of(const char *token, size_t size) {
    static const char fill[] = "\0\0\0\0\0\0\0\0\0\0\0\0\377\377\377\377\377\377\377\377\377\377\377\377";
    const char *mask = fill + HEAD - (size < HEAD ? size : HEAD);
    Key key = {load64(token) | load64(mask), 0, load32(token + 8) | load32(mask + 8), token, size};
    key.hash = RARELY(size > HEAD) ? hash_of_long(token, size) : mix(key.first, key.second);
    return key;
}

/* Lookups are bound by memory latency, so wider instructions such as AVX2 gain almost nothing. */
ALWAYS_INLINE void prefetch(const Table *table, const Key *key) {
    __builtin_prefetch(&table->slots[key->hash & table->mask]);
}

/* The slot that holds a token, or the empty one where it would go. */
ALWAYS_INLINE Slot *slot_for(const Table *table, const Key *key) {
    for (uint64_t hash = key->hash;; hash++) {
        Slot *slot = &table->slots[hash & table->mask];
        uint64_t difference = (slot->first ^ key->first) | (slot->second ^ key->second);
        /* One test for a match or an empty slot, since either alone would be hard to predict. */
        if (RARELY(difference & -(uint64_t)(slot->number != 0))) continue;
        if (!RARELY(key->size >= HEAD) || !slot->number) return slot;
        size_t size;
        const char *token = token_of(table, slot->number - 1, &size);
        if (size == key->size && !memcmp(token, key->token, size)) return slot;
    }
}

/* Keys are made, and their slots fetched, this many at a time before any is waited for. */
#define AHEAD 64

/* The keys of up to AHEAD tokens of `from`, starting with `first`. Returns how many. */
static size_t keys_of(const Table *from, size_t first, const Table *table, Key *keys) {
    size_t count = 0;
    for (size_t size; count < AHEAD && first + count < from->size; count++) {
        const char *token = token_of(from, first + count, &size);
        keys[count] = key_of(token, size);
        prefetch(table, &keys[count]);
    }
    return count;
}

/* Make new slots, and enter the tokens that are in the blob. Returns how many were new,
   or -1 if memory ran out. Common tokens have low ids, so they get the slots that they hash to. */
static int64_t make_slots(Table *table) {
    size_t capacity = 1024;
    while (capacity <= (table->size < 16384 ? 4 : 2) * table->size) capacity *= 2;
    Slot *slots = table->size < INT32_MAX / 2 ? calloc(capacity, sizeof(Slot)) : NULL;
    if (!slots) return -1;
    free(table->slots);
    table->slots = slots;
    table->mask = capacity - 1;
    int64_t entered = 0;
    Key keys[AHEAD];
    for (size_t id = 0, count; (count = keys_of(table, id, table, keys));) {
        for (const Key *key = keys; key < keys + count; key++) {
            Slot *slot = slot_for(table, key);
            entered += !slot->number;
            *slot = (Slot){key->first, key->second, (uint32_t)++id};
        }
    }
    return entered;
}

static bool enter(Table *table, Slot *slot, const Key *key) {
    if (table->size >= table->mask || !reserve(&table->offsets, 8) || !reserve(&table->counts, 8) ||
        !append(&table->blob, key->token, key->size))
        return false;
    int64_t end = (int64_t)table->blob.size;
    append(&table->offsets, &end, 8);
    append(&table->counts, &(int64_t){0}, 8);
    *slot = (Slot){key->first, key->second, (uint32_t)++table->size};
    return 2 * table->size <= table->mask || make_slots(table) >= 0;
}

/* The id of each token, which is entered if it is new. False if memory ran out. */
ALWAYS_INLINE bool number_tokens(Table *table, const Key *keys, size_t count, int32_t *ids) {
    Table copy = *table; /* which the compiler can keep in registers */
    for (size_t i = 0; i < count; i++) {
        Slot *slot = slot_for(&copy, &keys[i]);
        ids[i] = (int32_t)slot->number - 1;
        if (!RARELY(!slot->number)) continue;
        ids[i] = (int32_t)table->size;
        if (!enter(table, slot, &keys[i])) return false;
        copy = *table;
    }
    return true;
}

ALWAYS_INLINE void add_to_count(int64_t *total, int64_t count) {
    if (RARELY(__builtin_add_overflow(*total, count, total))) *total = INT64_MAX;
}

/* Number tokens, and count them. In a loop of their own, the waits for the counts overlap. */
ALWAYS_INLINE bool count_tokens(Table *table, const Key *keys, size_t count, int32_t *ids) {
    if (!number_tokens(table, keys, count, ids)) return false;
    int64_t *counts = counts_of(table);
    for (size_t i = 0; i < count; i++) add_to_count(&counts[ids[i]], 1);
    return true;
}

static bool merge_counts(Table *table, const Table *from) {
    Key keys[AHEAD];
    int32_t ids[AHEAD];
    for (size_t id = 0, count; (count = keys_of(from, id, table, keys)); id += count) {
        if (!number_tokens(table, keys, count, ids)) return false;
        for (size_t i = 0; i < count; i++) add_to_count(&counts_of(table)[ids[i]], counts_of(from)[id + i]);
    }
    return true;
}

ALWAYS_INLINE int32_t id_of(const Table *table, const Key *key, int32_t missing) {
    uint32_t number = slot_for(table, key)->number;
    return (int32_t)(number - 1 + ((uint32_t)missing + 1) * (number == 0));
}

static void free_table(Table *table) {
    free(table->slots);
    free(table->blob.data);
    free(table->offsets.data);
    free(table->counts.data);
}
