// libFuzzer's entry to einsum, whose parser is Lua. The lines that run, in pairs, stand in for compiled coverage.
#include "base/hash.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNTERS = 1 << 14 };
__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t counters[COUNTERS];
static lua_State *lua;

static void count_line(lua_State *state, lua_Debug *where) {
  static int previous;
  lua_getinfo(state, "S", where);
  if (!strstr(where->source, "vgpu/") || !strstr(where->source, "einsum")) return;
  counters[hash_word((uint64_t)previous << 32 | (uint64_t)where->linedefined, where->currentline) % COUNTERS]++;
  previous = where->currentline;
}

static void check(int status) {
  if (!status) return;
  fprintf(stderr, "%s\n", lua_tostring(lua, -1));
  abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  lua = luaL_newstate();
  luaL_openlibs(lua);
  check(luaL_dofile(lua, "spec/fuzz/einsum.lua"));
  lua_sethook(lua, count_line, LUA_MASKLINE, 0);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
  lua_pushvalue(lua, -1);
  lua_pushlstring(lua, (const char *)bytes, count);
  check(lua_pcall(lua, 1, 0, 0));
  return 0;
}
