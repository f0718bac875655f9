// A quick 64-bit hash for tables and checksums. It is not cryptographic: compare the keys too.
#pragma once
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9e3779b97f4a7c15U;
  state ^= state >> 32;
  state *= 0xd6e8feb86659fd93U;
  return state ^ state >> 29;
}

static inline uint64_t hash_bytes(uint64_t state, const void *bytes, size_t count) {
  const char *at = bytes;
  uint64_t word;
  state = hash_word(state, count);
  for (; count >= sizeof word; count -= sizeof word, at += sizeof word) {
    memcpy(&word, at, sizeof word);
    state = hash_word(state, word);
  }
  word = 0;
  if (count) memcpy(&word, at, count);
  return hash_word(state, word);
}
