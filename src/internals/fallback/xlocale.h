/*
 * xlocale.h
 *	  For a server that was built with an older C library, which had this file.
 */
#include <locale.h>
