#include "textflag.h"

// func vfork(flags uintptr) (result int)
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-16
	MOVD flags+0(FP), R0
	MOVD $0, R1
	MOVD $0, R2
	MOVD $0, R3
	MOVD $0, R4
	MOVD $220, R8 // clone
	SVC
	MOVD R0, result+8(FP)
	RET
