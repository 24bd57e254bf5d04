/*
 * scanner.h
 *	  The server's lexer, as a list of tokens.
 */
#ifndef PARTEXEC_SCANNER_H
#define PARTEXEC_SCANNER_H

#include "nodes/pg_list.h"

/* A kind is one of these, or a punctuation character. */
#define TOKEN_WORD 256 /* an identifier or a keyword */
#define TOKEN_ASSIGN 257
#define TOKEN_OTHER 258

typedef struct Token
{
	int kind;
	const char
		*word; /* folded as the parser would; or an operator's name; or empty */
} Token;

extern List *scan_tokens(const char *text);

#endif
