#include "go_asm.h"
#include "textflag.h"

// The library calls guardedWrite and guardedRename as C functions, on threads of its own. They cannot call Go, which
// takes no calls from such threads while packages are being initialized. They send it a question through a pipe.

#define SYS_write 1
#define SYS_nanosleep 35
#define SYS_rename 82
#define EINTR 4
#define EAGAIN 11
#define ENOSPC 28

// ask has Go answer the question of kind AX about the arguments in DI and SI. It returns the answer in AX, and keeps
// DI, SI, DX and R8. Its frame holds a question at 0, the question's address at 32, a timespec at 40 and DX at 56.
TEXT ask<>(SB), NOSPLIT|NOFRAME, $0
	ADJSP $64
	MOVQ  AX, question_kind(SP)
	MOVQ  DI, question_first(SP)
	MOVQ  SI, question_second(SP)
	MOVQ  $0, question_answer(SP)
	MOVQ  SP, 32(SP)
	MOVQ  $0, 40(SP)
	MOVQ  $200000, 48(SP)
	MOVQ  DX, 56(SP)

send:
	MOVQ ·questionPipe(SB), DI
	LEAQ 32(SP), SI
	MOVQ $8, DX
	MOVQ $SYS_write, AX
	SYSCALL
	CMPQ AX, $8
	JNE  send

wait:
	LEAQ  40(SP), DI
	MOVQ  $0, SI
	MOVQ  $SYS_nanosleep, AX
	SYSCALL
	MOVQ  question_answer(SP), AX
	TESTQ AX, AX
	JEQ   wait
	MOVQ  question_first(SP), DI
	MOVQ  question_second(SP), SI
	MOVQ  56(SP), DX
	ADJSP $-64
	RET

// finish returns the system call's result in AX as the C library would: an error goes to errno, and gives -1.
TEXT finish<>(SB), NOSPLIT|NOFRAME, $0
	TESTQ AX, AX
	JMI   failed
	RET

failed:
	NEGQ  AX
	PUSHQ AX
	MOVQ  ·errnoLocation(SB), AX
	CALL  AX
	POPQ  CX
	MOVL  CX, (AX)
	MOVQ  $-1, AX
	RET

TEXT guardedWrite<>(SB), NOSPLIT|NOFRAME, $0
again:
	MOVQ  $SYS_write, AX
	SYSCALL
	TESTQ AX, AX
	JPL   done
	CMPQ  AX, $-EINTR
	JEQ   done
	CMPQ  AX, $-EAGAIN
	JEQ   done
	MOVQ  AX, R8
	MOVQ  $const_aboutFailedWrite, AX
	CALL  ask<>(SB)
	CMPQ  AX, $const_answerTry
	JEQ   again
	MOVQ  R8, AX

done:
	JMP finish<>(SB)

TEXT guardedRename<>(SB), NOSPLIT|NOFRAME, $0
	CMPL ·anyPartMarked(SB), $0
	JEQ  rename
	MOVQ $const_aboutRename, AX
	CALL ask<>(SB)
	CMPQ AX, $const_answerTry
	JEQ  rename
	MOVQ $-ENOSPC, AX
	JMP  finish<>(SB)

rename:
	MOVQ $SYS_rename, AX
	SYSCALL
	JMP  finish<>(SB)

GLOBL ·guardedWriteAddress(SB), RODATA, $8
DATA ·guardedWriteAddress(SB)/8, $guardedWrite<>(SB)

GLOBL ·guardedRenameAddress(SB), RODATA, $8
DATA ·guardedRenameAddress(SB)/8, $guardedRename<>(SB)
