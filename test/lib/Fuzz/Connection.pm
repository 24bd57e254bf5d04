# A Session that outlives errors, and returns their text with its output.
package Fuzz::Connection;

use strict;
use warnings;

use parent 'Session';

use IPC::Open3;
use Time::HiRes qw(sleep);

# A statement that takes this long is taken to hang.
my $SETTINGS = <<'SQL';
SET client_min_messages = error;
SET statement_timeout = '60s';
SET deadlock_timeout = '100ms';
SET jit = off;
SQL

# Waits for a server that is recovering from a crash.
sub new
{
	my ($class, $database) = @_;

	for (1 .. 600)
	{
		my $pid = open3(my $in, my $out, undef, qw(psql -X -q -A -t -v VERBOSITY=verbose),
			defined $database ? ('-d', $database) : ());
		my $self = bless { pid => $pid, in => $in, out => $out }, $class;

		$in->autoflush(1);
		return $self if eval { $self->must($SETTINGS); 1 };
		last if system(qw(pg_isready -q)) >> 8 > 1;
		sleep 0.1;
	}
	die "cannot connect to the server\n";
}

# Returns the output, and the first error, if any, as { sqlstate, text }.
sub attempt
{
	my ($self, $sql) = @_;
	my $output = $self->query($sql);
	my ($sqlstate, $text) = $output =~ /ERROR:  (\w{5}): (.*?)(?:\nLOCATION: |\z)/s;

	return ($output, $sqlstate ? { sqlstate => $sqlstate, text => $text } : undef);
}

# Returns the output, and dies of an error.
sub must
{
	my ($self, $sql) = @_;
	my ($output, $error) = $self->attempt($sql);

	die "the test's own SQL has failed: $error->{sqlstate}: $error->{text}\n" if $error;
	return $output;
}

1;
