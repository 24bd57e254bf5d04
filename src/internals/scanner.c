/*
 * scanner.c
 *	  The server's lexer, as a list of tokens.
 *
 * Follows src/include/parser/scanner.h, which fixes the numbers of the lexer's
 * own tokens.  The header that defines them is not installed.
 */
#include "postgres.h"

#include "common/keywords.h"
#include "parser/scanner.h"

#include "internals/scanner.h"

#define CORE_IDENT 258
#define CORE_UIDENT 259
#define CORE_OPERATOR 265
#define CORE_COLON_EQUALS 270
#define CORE_LESS_EQUALS 272
#define CORE_GREATER_EQUALS 273
#define CORE_NOT_EQUALS 274
#define CORE_LAST_TOKEN 274 /* keywords follow */

/* The name of the operator that a token stands for, or an empty string. */
static const char *
operator_name(int code, const core_YYSTYPE *value)
{
	switch (code)
	{
		case CORE_OPERATOR:
			return value->str;
		case CORE_LESS_EQUALS:
			return "<=";
		case CORE_GREATER_EQUALS:
			return ">=";
		case CORE_NOT_EQUALS:
			return "<>";
		default:
			return code < TOKEN_WORD && strchr("+-*/%^<>=", code)
					   ? psprintf("%c", code)
					   : "";
	}
}

/* Fails on text that SQL cannot have, such as a quote that is left open. */
List *
scan_tokens(const char *text)
{
	core_yy_extra_type extra;
	core_yyscan_t scanner =
		scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	List *tokens = NIL;
	core_YYSTYPE value;
	YYLTYPE location;
	int code;

	extra.escape_string_warning = false;
	while ((code = core_yylex(&value, &location, scanner)) != 0)
	{
		Token *token = palloc(sizeof(Token));

		if (code == CORE_IDENT || code == CORE_UIDENT)
			*token = (Token){TOKEN_WORD, value.str};
		else if (code > CORE_LAST_TOKEN)
			*token = (Token){TOKEN_WORD, value.keyword};
		else if (code == CORE_COLON_EQUALS || code == '=')
			*token = (Token){TOKEN_ASSIGN, operator_name(code, &value)};
		else
			*token = (Token){code < TOKEN_WORD ? code : TOKEN_OTHER,
							 operator_name(code, &value)};
		tokens = lappend(tokens, token);
	}
	scanner_finish(scanner);
	return tokens;
}
