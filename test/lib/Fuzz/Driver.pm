# Tests the promise that a run gives what the same SQL gives without partexec,
# or is refused before it has changed anything, for one seed after another.
#
# It works in a database of its own, on the server that PGHOST and its kin name,
# and needs a superuser.  A seed alone decides its schema and its script.
package Fuzz::Driver;

use strict;
use warnings;

use Fuzz::Compare qw(contents_sql parse_contents);
use Fuzz::Connection;
use Fuzz::Schema;
use Fuzz::Script;
use Fuzz::Trial;

# So many neighbouring seeds share a schema.
our $SCRIPTS_PER_SCHEMA = 200;

my $SCRIPTS_PER_CLEANING = 50;

sub new
{
	my ($class) = @_;
	my $self = bless { database => "partexec_fuzz_$$", counts => {} }, $class;
	my $connection = Fuzz::Connection->new;

	# Without these settings every script would fail, each in the same way.
	$connection->must("LOAD 'partexec'; SHOW partexec.debug_strategy; SHOW partexec.debug_package_rows;");
	$connection->must("CREATE DATABASE $self->{database};");
	return $self;
}

sub finish
{
	my ($self) = @_;

	delete $self->{connection};
	Fuzz::Connection->new->must("DROP DATABASE $self->{database} WITH (FORCE);");
	return;
}

sub load_schema
{
	my ($self, $number) = @_;

	return if $self->{connection} && $self->{schema_number} == $number;

	# A new connection keeps one schema's leftovers from affecting the next.
	delete $self->{connection};

	my $connection = Fuzz::Connection->new($self->{database});

	$self->{schema_number} = $number;
	$self->{schema} = Fuzz::Schema->new($number);
	$connection->must('CREATE EXTENSION IF NOT EXISTS partexec; SELECT partexec.load();');
	$connection->must($self->{schema}->create_sql);
	$self->{first_rows} = parse_contents($connection->must(contents_sql(0)));
	$self->{connection} = $connection;
	return;
}

# Returns the seed's Fuzz::Trial, after it has been executed.
sub try_seed
{
	my ($self, $seed) = @_;

	local $SIG{PIPE} = 'IGNORE';

	# Another job's script can crash the server while the schema is being loaded.
	my $number = int($seed / $SCRIPTS_PER_SCHEMA);

	$self->load_schema($number) if !eval { $self->load_schema($number); 1 };

	my $trial = Fuzz::Trial->new($self->{connection}, Fuzz::Script->new($self->{schema}, $seed),
		$self->{first_rows});

	if (!eval { $trial->execute; $self->clean if ($seed + 1) % $SCRIPTS_PER_CLEANING == 0; 1 })
	{
		@$trial{qw(failure details)} = ($@ =~ /^psql has ended/ ? 'crash' : 'fault of the test', [$@]);
		delete $self->{connection};
	}
	delete $trial->{connection};
	$self->{counts}{$_}++ for 'scripts', @{ $trial->{events} },
	  $trial->{failure} ? ('failures', "failure: $trial->{failure}") : "outcome $trial->{outcome}";
	return $trial;
}

sub clean
{
	my ($self) = @_;

	$self->{connection}->must("SELECT partexec.forget_runs('0'); VACUUM "
		  . join(', ', $self->{schema}->tables, qw(audit tally held partexec.run)) . ';');
	return;
}

# Lines for the counts of one driver, or for their sums over several.
sub summary
{
	my ($counts) = @_;
	my @details = sort grep { !/^(?:scripts|failures)$/ } keys %$counts;

	return map { sprintf "%8d %s\n", $counts->{$_} // 0, $_ } 'scripts',
	  (grep { !/^failure/ } @details), 'failures', grep { /^failure/ } @details;
}

1;
