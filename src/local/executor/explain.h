/*
 * explain.h
 *	  What EXPLAIN shows of an exchange.
 */
#ifndef PARTEXEC_LOCAL_EXPLAIN_H
#define PARTEXEC_LOCAL_EXPLAIN_H

#include "commands/explain.h"

#include "local/executor/exchange.h"

extern void explain_exchange_spec(Exchange *exchange, List *ancestors,
								  ExplainState *es);
extern void explain_exchange_statistics(const ExchangeStatistics *statistics,
										ExplainState *es);

#endif
