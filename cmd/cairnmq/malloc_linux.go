package main

// With cgo, Pebble's cache comes from malloc. By default glibc gives threads arenas of their own and
// reuses nothing between them, which added 35 MiB while a backlog was read. This has to run before any thread starts.

/*
#include <malloc.h>

#ifdef M_ARENA_MAX
__attribute__((constructor)) static void use_one_arena(void) { mallopt(M_ARENA_MAX, 1); }
#endif
*/
import "C"
