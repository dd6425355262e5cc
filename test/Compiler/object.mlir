// RUN: rm -rf %t && mkdir %t && cd %t

// RUN: kiln-compile %s --emit obj -o bert.o 2>&1 | FileCheck %s --check-prefix=WROTE
// RUN: llvm-readelf --sections --symbols bert.o | FileCheck %s
// WROTE: wrote bert.o, which needs an
// CHECK: .rodata.bert_kiln PROGBITS {{.*}} A 0 0 64
// CHECK: .note.GNU-stack
// CHECK: 8 OBJECT GLOBAL DEFAULT 1 bert_kiln_size
// CHECK: OBJECT GLOBAL DEFAULT 1 bert_kiln{{$}}

// RUN: kiln-compile %s --emit=obj && llvm-nm object.o | grep 'R object_kiln$'
// RUN: kiln-compile %s --emit=obj -o '3 bert-base.v2.o'
// RUN: llvm-nm '3 bert-base.v2.o' | grep 'R _3_bert_base_v2_kiln$'

// RUN: not kiln-compile %s --emit=obj -o missing/out.o 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: missing/out.o{{.*}}No such file or directory

func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = kiln.map neg %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
