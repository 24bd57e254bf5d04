# Executes one script as plain SQL and as a run, and judges the run.
#
# The tables have their first rows before and afterwards.  A trial ends with:
#
#   outcome   'equal', 'both failed', 'refused', 'other order' or 'undetermined',
#             unless there is a failure
#   failure   how the promise was broken, with details
#   events    what else is worth counting, such as the strategy
package Fuzz::Trial;

use strict;
use warnings;

use List::Util qw(all min);

use Fuzz::Compare qw(contents_source contents_sql parse_contents changed_tables differences);

# How many other orders of the stored rows must leave the plain result as it is.
my $REORDERINGS = 8;

sub new
{
	my ($class, $connection, $script, $first_rows) = @_;

	return bless {
		connection => $connection,
		script => $script,
		schema => $script->{schema},
		first_rows => $first_rows,
		by => $script->{by},
		events => [],
		details => [],
	}, $class;
}

sub execute
{
	my ($self) = @_;

	$self->{connection}->must($self->{script}->settings_sql);
	$self->{plain} = $self->plain_result('');
	$self->try_run;

	my $hinted = ($self->{outcome} // '') eq 'refused' && hinted_by($self->{error});

	if ($hinted)
	{
		@$self{qw(by follows_hint outcome)} = ($hinted, 1, undef);
		push @{ $self->{events} }, 'hints followed';
		$self->try_run;
	}
	return;
}

sub hinted_by
{
	my ($error) = @_;
	my ($by) = $error->{text} =~ m{
		^HINT: .*? \b by \s => \s
		( '(?:[^']|'')*' | [\w.]+ ( \( (?: '[^']*' | [^()'] | (?2) )* \) ) )}xms;

	return $by;
}

# Executes the plain SQL after the preparation, and rolls both back.
sub plain_result
{
	my ($self, $preparation) = @_;
	my $script = $self->{script};
	my ($output, $error) = $self->{connection}->attempt(
		join "\n", 'BEGIN;', $preparation, $script->plain_sql,
		contents_sql($script->{mode} eq 'create'), 'ROLLBACK;', $self->{schema}->rewind_sql);

	# These mean that the generator has written wrong or far too costly SQL.
	die "plain SQL has failed: $error->{sqlstate}: $error->{text}\n"
	  if $error && $error->{sqlstate} =~ /^(?:42|57)/;
	return { error => $error, rows => parse_contents($output) };
}

# The generator means to write only scripts whose result is determined.  Where
# triggers and constraints combine it can miss, which other orders of the stored
# rows and other plans bring out.
sub plain_is_determined
{
	my ($self) = @_;
	my $is_determined = all { $self->plain_is_same_in_round($_) } 1 .. $REORDERINGS;

	$self->{connection}->must($self->{schema}->restore_sql($self->{schema}->tables));
	return $is_determined;
}

# The new order is committed, as foreign keys treat a transaction's own rows
# differently.  The first round reverses the rows.
sub plain_is_same_in_round
{
	my ($self, $round) = @_;
	my ($schema, $plain) = @$self{qw(schema plain)};
	my $order = $round == 1 ? 's.n' : "md5(s.n || '.$round')";
	my @off = (qw(indexscan indexonlyscan), $round % 2 ? () : qw(hashjoin mergejoin));

	$self->{connection}->must($schema->reorder_sql(" ORDER BY $order", $schema->tables));

	my $other = $self->plain_result(join ' ', map { "SET LOCAL enable_$_ = off;" } @off);

	return !$other->{error} == !$plain->{error}
	  && !differences($self->{script}, $plain->{rows}, $other->{rows});
}

# Sends a CALL, and notes its error, the run that it has begun, and the rows.
sub call
{
	my ($self, $sql) = @_;
	my $connection = $self->{connection};
	my $may_create = $self->{script}{mode} eq 'create';

	(undef, $self->{error}) = $connection->attempt("SELECT coalesce(partexec.last_run(), 0) AS earlier \\gset\n$sql");

	my $has_made = $may_create && $connection->must("SELECT to_regclass('made')");
	my $output = $connection->must(contents_sql($has_made)
		  . " SELECT 'run', run_id, strategy, packages FROM partexec.runs"
		  . ' WHERE run_id = (SELECT nullif(partexec.last_run(), :earlier));');

	@$self{qw(run_id strategy packages)} = $output =~ /^run\|(\d+)\|(\w*)\|(\d*)$/m;
	$self->{rows} = parse_contents($output);
	$self->{lacks_target} = $may_create && !$has_made;
	return;
}

sub is_stopped
{
	my ($self) = @_;

	return $self->{error} && $self->{error}{sqlstate} eq $Fuzz::Schema::STOPPED;
}

sub try_run
{
	my ($self) = @_;
	my $script = $self->{script};
	my $call = $script->call_sql($self->{by});

	$self->{calls} = [ $script->{stops} ? "SELECT setval('fuse', $script->{stops});" : (), $call ];
	$self->call(join "\n", @{ $self->{calls} });
	if ($self->is_stopped)
	{
		# A run that has failed while it was being prepared is not in the log.
		my %run = %$self{qw(run_id strategy packages)};
		my @again = ("SELECT setval('fuse', -1);",
			$run{run_id} ? 'CALL partexec.resume(partexec.last_run());' : $call);

		push @{ $self->{events} }, 'runs resumed' if $run{run_id};
		push @{ $self->{calls} }, @again;
		$self->call(join "\n", @again);
		@$self{ keys %run } = values %run if $run{run_id};
	}
	if (!$self->{error})
	{
		push @{ $self->{events} }, "strategy $self->{strategy}";
		push @{ $self->{events} }, 'runs of several packages' if $self->{packages} > 1;
	}
	$self->restore;
	$self->judge;
	return;
}

sub restore
{
	my ($self) = @_;
	my $schema = $self->{schema};
	my @changed = grep { $_ ne 'made' } changed_tables($self->{first_rows}, $self->{rows});

	$self->{connection}->must(join "\n", $schema->rewind_sql,
		@changed ? $schema->restore_sql(@changed) : (),
		map { "DROP TABLE IF EXISTS $_;" } @{ $self->{script}{creates} });
	return;
}

sub judge
{
	my ($self) = @_;
	my ($verdict, @details) = $self->{error} ? $self->judge_error : $self->judge_success;

	if (!@details)
	{
		$self->{outcome} = $verdict;
	}
	elsif ($self->could_be_chance($verdict) && !$self->plain_is_determined)
	{
		$self->{outcome} = 'undetermined';
	}
	else
	{
		@$self{qw(failure details)} = ($verdict, \@details);
	}
	return;
}

# Whether the order of rows could have caused the failure.  Classes 21 to 23 are
# the errors that depend on data.
sub could_be_chance
{
	my ($self, $failure) = @_;

	return $failure !~ /all-or-nothing|refusal/
	  && (!$self->{error} || $self->{error}{sqlstate} =~ /^2[1-3]/);
}

# This and judge_error() return an outcome, or a failure and its details.
sub judge_success
{
	my ($self) = @_;
	my $error = $self->{plain}{error};

	if ($error)
	{
		return 'other order' if $self->is_matter_of_order($error);

		# The server checks a row that its transaction has updated twice, perhaps before its cascade.
		return 'other order' if $error->{sqlstate} eq '23503' && $self->{script}{updates_unique};
		return ('success where plain SQL fails', "$error->{sqlstate}: $error->{text}");
	}
	return ('other rows', 'The target has not been created.') if $self->{lacks_target};

	my @differences = differences($self->{script}, $self->{plain}{rows}, $self->{rows});

	return @differences ? ('other rows', @differences) : 'equal';
}

sub judge_error
{
	my ($self) = @_;
	my ($script, $error) = @$self{qw(script error)};
	my $text = "$error->{sqlstate}: $error->{text}";
	my @changed = changed_tables($self->{first_rows}, $self->{rows});
	my $is_all_or_nothing = $script->{options}{in_transaction}
	  || $script->{options}{atomic} && @{ $script->{sql} } == 1;

	return ('internal error or hang', $text) if $error->{sqlstate} =~ /^(?:XX|57)/;
	return ('part of an all-or-nothing run', $text, "Changed: @changed") if @changed && $is_all_or_nothing;
	return 'both failed' if $self->{plain}{error};
	return 'other order' if $self->is_matter_of_order($error);
	return ('error after a change', $text, "Changed: @changed") if @changed;
	return ('error where plain SQL succeeds', $text) if !$self->is_refusal($error);
	return ('refusal of a hinted by', $text) if $self->{follows_hint};
	return 'refused' if defined $self->{by};

	# Options that would destroy rows are refused whatever the "by".
	return 'refused' if $error->{sqlstate} eq '22023' && $script->{mode} =~ /purge|replace|upsert/;
	return ('refusal with no by', $text);
}

sub is_matter_of_order
{
	my ($self, $error) = @_;

	# Slices that are replaced one by one can clash if a unique value changes its slice.
	my $swaps_slices = $self->{script}{mode} eq 'replace' && defined $self->{by} && !$self->{script}{options}{atomic};

	return $error->{sqlstate} eq '23505' && ($self->{script}{updates_unique} || $swaps_slices);
}

# 23514 is for a row outside its package's slice of the target, and 42704 for a
# "by" that names a column of a function's result.
sub is_refusal
{
	my ($self, $error) = @_;

	return $error->{sqlstate} =~ /^(?:0A000|22023|42704)$/
	  || $error->{sqlstate} eq '23514' && $self->{script}{mode} =~ /replace|upsert/;
}

# The failure, as comments, and a script for psql that reproduces it.
sub report
{
	my ($self) = @_;
	my ($script, $schema) = @$self{qw(script schema)};
	my @details = map { split /\n/ } @{ $self->{details} };
	my $contents = 'SELECT name || line FROM ' . contents_source($script->{mode} eq 'create');

	return join "\n", "-- Seed $script->{seed}: $self->{failure}",
	  (map { "--   $_" } @details[ 0 .. min($#details, 9) ]),
	  'CREATE EXTENSION IF NOT EXISTS partexec;', $schema->create_sql, '',
	  '-- Plain SQL.', "\\set plain '{}'", 'BEGIN;', $script->plain_sql,
	  "SELECT ARRAY($contents) AS plain \\gset", 'ROLLBACK;', $schema->rewind_sql, '',
	  '-- The run.', $script->settings_sql, @{ $self->{calls} // [] }, '',
	  '-- The rows that differ.  Drawn numbers and marks, after the bars, may do so rightly.',
	  "WITH plain AS (SELECT unnest(:'plain'::text[])), run AS ($contents)",
	  "SELECT 'plain' AS only_in, * FROM (TABLE plain EXCEPT ALL TABLE run) p UNION ALL",
	  "SELECT 'run', * FROM (TABLE run EXCEPT ALL TABLE plain) r ORDER BY 2, 1;", '';
}

1;
