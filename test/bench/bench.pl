# Runs partexec and its peers in turn on the same data, checks that their
# results are equal, and prints medians and ratios.
#
# The arguments are suites, or suite/pattern for some of a suite's cases.
# ROUNDS in the environment is the number of timings of each contender, but
# one that takes ONCE_ABOVE seconds is timed only once.
# SCALE multiplies the sizes that the suites pass through scaled().
#
# A suite is a file in suites/ that returns a hash:
#
#   setup   SQL that makes the data, in a database of the suite's own
#   cases   a list of hashes:
#     name        what is measured
#     setup       SQL to run once
#     reset       SQL to run before each timing
#     check       a query whose output all contenders must agree on; without
#                 it, they must agree on their own output
#     combine     a function that makes one output of several clients' outputs
#     rounds      fewer timings, for a slow case
#     repeats     so many times more, for a short case that is about a few percent
#     contenders  a list of hashes, partexec first:
#       name        who it is
#       before      SQL for each of its connections, not timed
#       sql         SQL, or a list of it for as many clients side by side
#       code        a function to time instead; it may return its output and
#                   its own measure of the seconds
#       unchecked   true if it computes something else, as a yardstick
#       note        a query whose output is printed beside the figures

use strict;
use warnings;

use File::Basename;
use List::Util qw(min);
use Time::HiRes qw(time);

use Session;

my $ROUNDS = $ENV{ROUNDS} // 3;
my $ONCE_ABOVE = $ENV{ONCE_ABOVE} // 'inf';
my $SUITES = dirname(__FILE__) . '/suites';

sub scaled
{
	my ($size) = @_;

	return int($size * ($ENV{SCALE} // 1));
}

sub median
{
	my (@values) = @_;
	my @sorted = sort { $a <=> $b } @values;

	return ($sorted[ $#sorted / 2 ] + $sorted[ @sorted / 2 ]) / 2;
}

sub connect_to_suite
{
	my $session = Session->new('-d', 'bench');

	$session->query('SET client_min_messages = warning');
	return $session;
}

# The seconds that two clients of pgbench take, once they are connected.
sub pgbench
{
	my (@options) = @_;

	open my $pipe, '-|', qw(pgbench -n -c 2 -j 2), @options, 'bench'
	  or die "cannot run pgbench: $!\n";
	my $report = join '', <$pipe>;
	close $pipe or die "pgbench has failed\n";

	my ($transactions) = $report =~ /actually processed: (\d+)/;
	my ($rate) = $report =~ /^tps = ([\d.]+)/m;

	return $transactions / $rate;
}

# Returns a contender's output and the seconds it took.
sub time_contender
{
	my ($case, $contender) = @_;

	if ($contender->{code})
	{
		my $start = time;
		my ($output, $seconds) = $contender->{code}->();

		return ($output, $seconds // time - $start);
	}

	my @sql = ref $contender->{sql} ? @{ $contender->{sql} } : $contender->{sql};
	my @clients = map { connect_to_suite() } @sql;

	$_->query($contender->{before} // '') for @clients;

	my $start = time;
	$clients[$_]->begin($sql[$_]) for 0 .. $#sql;
	my @outputs = map { $_->finish } @clients;
	my $seconds = time - $start;

	return ($case->{combine} ? $case->{combine}->(@outputs) : "@outputs",
		$seconds);
}

sub measure
{
	my ($control, $case, $contender) = @_;

	$control->query("$case->{reset}; CHECKPOINT") if $case->{reset};

	my $lsn = $control->query('SELECT pg_current_wal_insert_lsn()');
	my ($output, $seconds) = time_contender($case, $contender);

	push @{ $contender->{seconds} }, $seconds;
	push @{ $contender->{wal} },
	  $control->query("SELECT pg_current_wal_insert_lsn() - '$lsn'");
	$contender->{remark} = $control->query($contender->{note} // '');
	return if $contender->{unchecked};

	$output = $control->query($case->{check}) if $case->{check};
	$case->{result} //= $output;
	die "$case->{name}: $contender->{name} gives $output, not $case->{result}\n"
	  if $output ne $case->{result};
	return;
}

sub run_case
{
	my ($control, $case) = @_;
	my @contenders = @{ $case->{contenders} };

	print "\n$case->{name}\n";
	$control->query($case->{setup} // '');
	for (1 .. min($ROUNDS, $case->{rounds} // $ROUNDS) * ($case->{repeats} // 1))
	{
		measure($control, $case, $_)
		  for grep { ($_->{seconds}[0] // 0) < $ONCE_ABOVE } @contenders;
	}

	my $own = median(@{ $contenders[0]{seconds} });
	for my $contender (@contenders)
	{
		my $seconds = median(@{ $contender->{seconds} });
		my $megabytes = median(@{ $contender->{wal} }) / 2**20;

		printf "  %-36s %9.4f s %7.2fx%s  %s\n", $contender->{name}, $seconds,
		  $seconds / $own,
		  $megabytes >= 1 ? sprintf(' %6.0f MB WAL', $megabytes) : '',
		  $contender->{remark};
	}
	return;
}

sub run_suite
{
	my ($name, $pattern) = @_;
	my $suite = do "./$SUITES/$name.pl" or die "suite $name: ", $@ || $!, "\n";

	Session->new->query(
		"SET client_min_messages = warning;
		 DROP DATABASE IF EXISTS bench WITH (FORCE);
		 CREATE DATABASE bench TEMPLATE template0 LOCALE 'en_US.UTF-8'");

	my $control = connect_to_suite();

	print "\n== $name: median seconds, and the time relative to the first\n";
	$control->query("CREATE EXTENSION partexec;\n$suite->{setup}");
	run_case($control, $_)
	  for grep { $_->{name} =~ /$pattern/i } @{ $suite->{cases} };
	return;
}

STDOUT->autoflush(1);
for my $argument (@ARGV ? @ARGV : map { basename($_, '.pl') } glob "$SUITES/*.pl")
{
	my ($name, $pattern) = split m{/}, $argument, 2;

	run_suite($name, $pattern // '.');
}
