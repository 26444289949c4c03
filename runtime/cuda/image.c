// The build gives the fatbin's path.
#include "runtime/cuda/gpu.h"

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl KERNEL_IMAGE\n"
        "KERNEL_IMAGE:\n"
        ".incbin \"" IRLENS_FATBIN "\"\n"
        ".popsection\n");
