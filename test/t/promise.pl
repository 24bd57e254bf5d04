# Generated scripts with fixed seeds: each run must give what plain SQL gives, or
# be refused before it has changed anything.  test/fuzz.sh tries new seeds.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use Test::More;

use Fuzz::Driver;

my $SCHEMAS = 40;
my $SCRIPTS = 50;
my $REPORTS = 3;

my $node = PostgreSQL::Test::Cluster->new('main');

$node->init;
$node->append_conf('postgresql.conf', "restart_after_crash = on\nlog_statement = none");
$node->start;

local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');

my $driver = Fuzz::Driver->new;
my $counts = $driver->{counts};

for my $schema (0 .. $SCHEMAS - 1)
{
	my $first = $schema * $Fuzz::Driver::SCRIPTS_PER_SCHEMA;
	my @failures;

	for my $seed ($first .. $first + $SCRIPTS - 1)
	{
		my $trial = $driver->try_seed($seed);

		next if !$trial->{failure};
		push @failures, "seed $seed: $trial->{failure}";
		diag $trial->report if $counts->{failures} <= $REPORTS;
	}
	ok(!@failures, "the scripts from seed $first keep the promise") or diag join "\n", @failures;
}
note Fuzz::Driver::summary($counts);

# The test would also pass if every run were refused, or were one package.
for my $event ('strategy split', 'strategy worklist', 'strategy whole',
	'runs of several packages', 'runs resumed')
{
	cmp_ok($counts->{$event} // 0, '>=', $counts->{scripts} / 50, "enough scripts count as $event");
}
cmp_ok($counts->{'outcome equal'}, '>', $counts->{scripts} / 2, 'most scripts are compared');
cmp_ok($counts->{'outcome undetermined'} // 0, '<', $counts->{scripts} / 100, 'few results are open');

$driver->finish;
$node->stop;
done_testing();
