#!/usr/bin/env perl
#
# fuzz.pl [--seed FIRST] [--scripts N] [--seconds N] [--jobs N] [--reports N]
#
# Compares generated runs with plain SQL, on the running server that PGHOST and
# its kin name.  It takes the seeds from FIRST on, by default new ones, until it
# has done so many scripts or so much time has passed, by default a minute.
#
# Each failure prints its seed.  The first few of each kind in each job, three
# unless --reports says otherwise, also print a script for psql that reproduces
# them, as "--seed SEED --scripts 1" does for any other.

use strict;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";

use Getopt::Long;
use Storable qw(fd_retrieve nstore_fd);
use Time::HiRes qw(time);

use Fuzz::Driver;

my %option = (seed => 1_000_000 * int(1 + rand 1e9), jobs => 1, reports => 3);

if (!GetOptions(\%option, map { "$_=i" } qw(seed scripts seconds jobs reports))
	|| @ARGV || $option{jobs} < 1 || $option{seed} < 0)
{
	die "usage: $0 [--seed FIRST] [--scripts N] [--seconds N] [--jobs N] [--reports N]\n";
}
$option{seconds} //= 60 if !defined $option{scripts};

my $started = time;
my $is_interrupted = 0;

sub is_over
{
	my ($seed) = @_;

	return $is_interrupted
	  || defined $option{scripts} && $seed >= $option{seed} + $option{scripts}
	  || defined $option{seconds} && time >= $started + $option{seconds};
}

# The jobs take the schemas in turns.  Returns the job's counts.
sub work
{
	my ($job) = @_;
	my $driver = Fuzz::Driver->new;

	for (my $seed = $option{seed}; !is_over($seed); $seed++)
	{
		next if int($seed / $Fuzz::Driver::SCRIPTS_PER_SCHEMA) % $option{jobs} != $job;

		my $trial = $driver->try_seed($seed);

		next if !$trial->{failure} || $is_interrupted;
		print $driver->{counts}{"failure: $trial->{failure}"} <= $option{reports}
		  ? $trial->report . "\n"
		  : "-- Seed $seed: $trial->{failure}\n";
	}
	$driver->finish;
	return $driver->{counts};
}

# Returns a pipe on which the job's counts will arrive.
sub start_job
{
	my ($job) = @_;

	pipe my $reader, my $writer or die "cannot make a pipe: $!\n";
	return $reader if fork // die "cannot fork: $!\n";
	nstore_fd(work($job), $writer);
	exit 0;
}

local @SIG{qw(INT TERM)} = (sub { $is_interrupted = 1 }) x 2;
STDOUT->autoflush(1);
print "-- The first seed is $option{seed}.\n";

my %total;

for my $pipe (map { start_job($_) } 0 .. $option{jobs} - 1)
{
	my $counts = eval { fd_retrieve($pipe) } // { failures => 1, 'failure: a job has died' => 1 };

	$total{$_} += $counts->{$_} for keys %$counts;
}
1 while wait > 0;
print Fuzz::Driver::summary(\%total);
printf "%8.0f scripts a second\n", ($total{scripts} // 0) / (time - $started);
exit($total{failures} ? 1 : 0);
