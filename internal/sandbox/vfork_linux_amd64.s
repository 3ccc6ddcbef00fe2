#include "textflag.h"

// func vfork(flags uintptr) (result int)
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ flags+0(FP), DI
	XORL SI, SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $56, AX // clone

	// The child's calls overwrite the shared stack, so the return address waits in a register.
	POPQ  R12
	SYSCALL
	PUSHQ R12
	MOVQ  AX, result+8(FP)
	RET
