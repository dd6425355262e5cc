/* The toy chip's instruction set. A program is an array of instructions, and each value is a 4-D
 * f32 tensor. Values are numbered in order: the program's arguments, then one per instruction. */
#pragma once

#include <stdint.h>

enum { TOY_CONV, TOY_ADD, TOY_MAX, TOY_CONSTANT, TOY_OUTPUT };

typedef struct {
  int32_t opcode;
  /* The operands. TOY_OUTPUT copies value `a` to output `b`. */
  int32_t a, b;
  int32_t stride[2], padding[2];
  float constant;
} ToyInstruction;
