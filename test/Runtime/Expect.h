/* An assertion that NDEBUG does not remove, for C and C++. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition)                                                                          \
  ((condition)                                                                                     \
       ? (void)0                                                                                   \
       : (fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition), _Exit(1)))
