# Runs every SQL example of the README and the tutorial, and checks the reference.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('manual');
$node->init;
$node->start;

# Each page gets a database and one connection.  Returns what psql has printed.
sub run_examples
{
	my ($database, $page) = @_;
	my @examples = slurp_file($page) =~ /^```sql\n(.*?)^```$/msg;

	cmp_ok(scalar @examples, '>', 0, "$page has examples");
	$node->safe_psql('postgres', "CREATE DATABASE $database");

	my ($status, $output, $messages) = $node->psql($database, join '', @examples);
	is($status, 0, "the examples of $page run") or diag $messages;
	return $output;
}

run_examples('readme', 'README.md');
is($node->safe_psql('readme', 'SELECT bool_and(total = net + tax) FROM orders'), 't', 'the backfill is complete');

my $output = run_examples('tutorial', 'doc/tutorial.md');
like($output, qr/^companies\.C3\|failed\|/m, 'one package fails');
like($output, qr/PartExecExchange/, 'the query runs locally');
is($node->safe_psql('tutorial', 'SELECT count(*) FROM closed'), 5, 'resume closes the last company');
is($node->safe_psql('tutorial', 'SELECT sum(total) FROM balances WHERE account = 7'), 0, 'the mask is applied');

my $reference = slurp_file('doc/reference.md');
my @names = split /\n/, $node->safe_psql(
	'readme', q{
	SELECT partexec.load();
	SELECT proname FROM pg_proc
	WHERE pronamespace = 'partexec'::regnamespace AND obj_description(oid, 'pg_proc') !~ '^(internal|planner|input|output)'
	UNION SELECT viewname FROM pg_views WHERE schemaname = 'partexec'
	UNION SELECT name FROM pg_settings WHERE name LIKE 'partexec.%'});
is_deeply([ grep { $reference !~ /\b\Q$_\E[(`]/ } grep { $_ ne '' } @names ], [], 'the reference names every public object');

done_testing();
