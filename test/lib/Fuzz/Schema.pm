# A random schema with its rows.
#
# The tables a, b, c and d, and all views, have the same five columns, so that
# any query can feed any statement:
#
#   id  identifies a row, though not every table enforces that; never NULL
#   k   has few values
#   r   refers to an id, with or without a foreign key
#   v   is a small amount
#   at  is a timestamp
#
# Queries read no others.  The tables also have "pos" for unique constraints,
# "mark" for values that differ between executions, "touched" for a trigger, and
# perhaps "n", which a sequence fills, and the generated "g".
#
# A run's triggers see what other packages have committed, so the effects of
# those here commute.
package Fuzz::Schema;

use strict;
use warnings;

use Fuzz::Random qw(:all);

our $COLUMNS = 'id, k, r, v, at';

# The rows that a table starts with have smaller numbers in "n".
our $FIRST_DRAWN = 1000;

# The SQLSTATE with which passes() stops a run.
our $STOPPED = 'PX999';

my @TABLES = qw(a b c d);

# passes() fails for some ids while the sequence "fuse" is set.  It claims to be
# immutable and reads no table, so that a run is prepared as if it were absent.
my $PRELUDE = <<"SQL";
DROP SCHEMA IF EXISTS promise CASCADE;
CREATE SCHEMA promise;
SET search_path = promise;
CREATE SEQUENCE batches;
CREATE SEQUENCE fuse MINVALUE -1;
CREATE FUNCTION passes(id int) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS \$\$
  BEGIN
    IF id % 16 = pg_sequence_last_value('promise.fuse') THEN RAISE SQLSTATE '$STOPPED'; END IF;
    RETURN true;
  END \$\$;
CREATE TABLE audit (what text, id int, v int);
CREATE TABLE tally (n int);
CREATE TABLE held (id int, k int, r int, v int, at timestamp);
CREATE TABLE rates AS SELECT k, k * 3 AS rate FROM generate_series(0, 7) k;
CREATE FUNCTION rate_of(int) RETURNS int LANGUAGE plpgsql AS
  'BEGIN RETURN (SELECT rate FROM rates WHERE k = \$1); END';
CREATE FUNCTION logged(int) RETURNS int LANGUAGE sql AS
  'INSERT INTO audit VALUES (''call'', 0, \$1) RETURNING v';
SQL

sub new
{
	my ($class, $seed) = @_;
	my $self = bless { sql => [$PRELUDE], relations => {} }, $class;

	seed_with("schema $seed");
	$self->{can_stop} = chance(50);

	# A schema with few features lets runs take their faster strategies.
	$self->{richness} = one_of(0, 0.4, 1, 1, 1.5);
	$self->add_table($_) for @TABLES;
	$self->add_foreign_key('a', 'a') if $self->has_feature(45);
	$self->add_foreign_key('b', 'a') if $self->has_feature(65);
	$self->add_foreign_key('c', one_of(qw(a b))) if $self->has_feature(40);
	$self->add_triggers($_) for @TABLES;
	$self->add_parent_counter if $self->has_feature(15);
	$self->add_rule(one_of(@TABLES)) if $self->has_feature(25);
	$self->add_views;
	$self->add_writable_view;
	$self->add_functions;
	$self->add_contents;
	$self->add($self->restore_sql(@TABLES, 'tally'), $self->rewind_sql);
	$self->add('ANALYZE ' . join(', ', @TABLES) . ';') if chance(85);
	return $self;
}

sub tables { return @TABLES; }

# What is known of a table or view.
sub relation
{
	my ($self, $name) = @_;

	return $self->{relations}{$name};
}

sub create_sql
{
	my ($self) = @_;

	return join "\n", @{ $self->{sql} };
}

sub add
{
	my ($self, @sql) = @_;

	push @{ $self->{sql} }, @sql;
	return;
}

sub has_feature
{
	my ($self, $percent) = @_;

	return chance($percent * $self->{richness});
}

sub add_table
{
	my ($self, $name) = @_;
	my $table = $self->{relations}{$name} = { name => $name, bases => [$name] };
	my @parts = (
		'id int NOT NULL, k int, r int, v int, at timestamp',
		'pos int, mark text, touched timestamptz');

	$table->{key} = chance({ a => 90, b => 75, c => 35, d => 55 }->{$name});
	$table->{partition_key} = $table->{key} ? 'id' : one_of(qw(k k at id))
	  if chance(18);
	$table->{numbered} = $self->has_feature($name eq 'd' ? 55 : 20);
	$table->{generated} = $self->has_feature(20);
	push @parts, 'n ' . one_of('serial', 'bigint GENERATED ALWAYS AS IDENTITY')
	  if $table->{numbered};
	push @parts, 'g int GENERATED ALWAYS AS (k + v) STORED' if $table->{generated};
	push @parts, 'PRIMARY KEY (id)' if $table->{key};
	push @parts, 'CHECK (passes(id))' if $self->{can_stop};
	if (!$table->{partition_key} && $self->has_feature(30))
	{
		$table->{unique} = one_of('(pos)', '(pos) DEFERRABLE',
			'(k, pos) DEFERRABLE', '(k, pos) DEFERRABLE INITIALLY DEFERRED');
		push @parts, "UNIQUE $table->{unique}";
	}
	$self->add(table_sql($table, join ', ', @parts));
	$self->add("CREATE INDEX ON $name (" . one_of('k', 'r', 'at', 'k, id') . ');')
	  if chance(40);
	$self->add_rows($table);
	return;
}

sub table_sql
{
	my ($table, $columns) = @_;
	my ($name, $key) = @$table{qw(name partition_key)};

	return "CREATE TABLE $name ($columns);" if !$key;

	my ($method, @bounds) =
	    $key eq 'at' ? ('RANGE', "FOR VALUES FROM (MINVALUE) TO ('2020-02-01')", 'DEFAULT')
	  : chance(30) ? ('HASH', map { "FOR VALUES WITH (MODULUS 2, REMAINDER $_)" } 0, 1)
	  : $key eq 'k' ? ('LIST', 'FOR VALUES IN (0, 1, NULL)', 'FOR VALUES IN (2, 5)', 'DEFAULT')
	  : ('RANGE', 'FOR VALUES FROM (0) TO (10)', 'FOR VALUES FROM (10) TO (25)', 'DEFAULT');

	return "CREATE TABLE $name ($columns) PARTITION BY $method ($key);",
	  map { "CREATE TABLE ${name}_$_ PARTITION OF $name $bounds[$_];" } 0 .. $#bounds;
}

# The rows go to a second table, from which restore_sql() copies them.  The
# tables that others refer to have all ids up to 24.
sub add_rows
{
	my ($self, $table) = @_;
	my $name = $table->{name};
	my @ids = $name eq 'd' ? map { $_ * 2 } 1 .. one_of(0, 8, 20) : 1 .. between(24, 50);
	my $nulls = one_of(0, 10, 10);
	my $is_tree = chance(75);
	my @rows;

	for my $id (@ids)
	{
		my $highest = $is_tree && $id <= 24 ? $id - 1 : 24;
		my $row = join ',', $id,
		  (chance($nulls) ? 'NULL' : between(0, 7)),
		  (chance(25) || !$highest ? 'NULL' : between(1, $highest)),
		  (chance($nulls) ? 'NULL' : between(0, 20)),
		  (chance($nulls) ? 'NULL' : sprintf "'2020-%s %02d:00'",
			one_of(qw(01-29 01-30 01-31 02-01 02-02 02-03)), one_of(0, 7, 12, 23));
		my $copies = !$table->{key} && $name =~ /[cd]/ && chance(15) ? 2 : 1;

		push @rows, sprintf '(%s,%s,%d)', $row, $table->{unique} ? scalar @rows : 'NULL',
		  $FIRST_DRAWN - 1 - @rows
		  for 1 .. $copies;
	}
	$self->add("CREATE TABLE ${name}_saved (LIKE held, pos int, n int);");
	$self->add("INSERT INTO ${name}_saved VALUES " . join(',', @rows) . ';') if @rows;
	return;
}

sub add_foreign_key
{
	my ($self, $child, $parent) = @_;

	# If a refers to itself, other tables seldom keep its rows from being deleted.
	my $forbidding = $child eq $parent ? 3 : $self->relation($parent)->{parent} ? 0.2 : 1;
	my @actions = (4 => 'CASCADE', 3 => 'SET NULL', 1 => 'SET DEFAULT',
		$forbidding => 'RESTRICT', 2 * $forbidding => 'NO ACTION');
	my ($on_delete, $on_update) = (weighted(@actions), weighted(@actions));
	my $timing = weighted(3 => '', 1 => ' DEFERRABLE INITIALLY DEFERRED');

	return if !$self->relation($parent)->{key};
	$self->add("ALTER TABLE $child ADD FOREIGN KEY (r) REFERENCES $parent"
		  . " ON DELETE $on_delete ON UPDATE $on_update$timing;");
	$self->relation($child)->{parent} = $parent;
	push @{ $self->relation($parent)->{children} }, $child;
	return;
}

sub add_trigger
{
	my ($self, $name, $event, $body) = @_;

	$self->add(
		"CREATE FUNCTION $name() RETURNS trigger LANGUAGE plpgsql AS \$\$BEGIN $body END\$\$;",
		"CREATE TRIGGER $name $event EXECUTE FUNCTION $name();");
	return;
}

sub add_triggers
{
	my ($self, $name) = @_;
	my $table = $self->relation($name);
	my $each = "ON $name FOR EACH ROW";
	my $when = one_of('', '', ' WHEN (OLD.v % 2 = 0)');

	$self->add_trigger("${name}_touch", "BEFORE UPDATE $each",
		'NEW.touched = now(); RETURN NEW;')
	  if $self->has_feature(20);
	$self->add_trigger("${name}_count", "AFTER INSERT OR UPDATE OR DELETE $each",
		'PERFORM passes(OLD.id); UPDATE tally SET n = n + 1; RETURN NULL;')
	  if $self->has_feature(10);
	$self->add_audit($name, $when) if $self->has_feature(18);
	if ($self->has_feature(10))
	{
		$table->{skips_rows} = 1;
		$self->add_trigger("${name}_check", "BEFORE INSERT OR UPDATE OF v $each",
			'IF NEW.v % 7 = 3 THEN RETURN NULL; END IF; NEW.v = least(NEW.v, 15); RETURN NEW;');
	}

	# The id of an old version follows from its values, and so not from the order.
	if ($self->has_feature(10))
	{
		my $insert = "INSERT INTO $name (id, k, v, at) SELECT 100000 + "
		  . '(hashtext(ROW($1, $2, $3)::text) & 16777215), $2 + ' . between(0, 1) . ', $3, $4';
		my @values = map { "OLD.$_" } qw(id k v at);

		$table->{history} = 1;
		$self->add_trigger("${name}_history", "AFTER UPDATE OF v $each$when",
			chance(30)
			? "EXECUTE '$insert' USING " . join(', ', @values) . '; RETURN NULL;'
			: $insert =~ s/\$(\d)/$values[$1 - 1]/gr . '; RETURN NULL;');
	}
	return;
}

sub add_audit
{
	my ($self, $name, $when) = @_;
	my $event = "AFTER UPDATE OR DELETE ON $name FOR EACH ROW$when";

	return $self->add_trigger(
		"${name}_audit",
		@{ one_of(
				[ $event, 'PERFORM passes(OLD.id); '
				  . 'INSERT INTO audit VALUES (TG_OP, OLD.id, NEW.v); RETURN NULL;' ],
				[ $event, q{EXECUTE format('INSERT INTO %I VALUES ($1, $2)', 'audit')}
				  . ' USING TG_OP, OLD.id; RETURN NULL;' ],
				[ "AFTER INSERT ON $name REFERENCING NEW TABLE AS added FOR EACH STATEMENT",
				  'INSERT INTO audit SELECT TG_OP, id, v FROM added; RETURN NULL;' ])
		});
}

# Each row that b gains adds to a row of a.
sub add_parent_counter
{
	my ($self) = @_;

	$self->{counts_in_parent} = 1;
	return $self->add_trigger('b_count_in_a', 'AFTER INSERT ON b FOR EACH ROW',
		'UPDATE a SET v = v + 1 WHERE id = NEW.r; RETURN NULL;');
}

sub add_rule
{
	my ($self, $name) = @_;
	my $event = one_of(qw(INSERT UPDATE DELETE));
	my $row = $event eq 'DELETE' ? 'OLD' : 'NEW';
	my $where = one_of('', " WHERE $row.v > 8");

	$self->relation($name)->{rules} = 1;
	$self->relation($name)->{repeats_queries} = $event eq 'INSERT';
	return $self->add("CREATE RULE note AS ON $event TO $name$where"
		  . " DO ALSO INSERT INTO audit VALUES ('rule', $row.id, $row.v);");
}

sub add_view
{
	my ($self, $name, $query, @bases) = @_;

	$self->add("CREATE VIEW $name AS $query;");
	return $self->{relations}{$name} = { name => $name, bases => \@bases, view => 1 };
}

sub add_views
{
	my ($self) = @_;
	my ($x, $y) = map { one_of(qw(a b c)) } 1, 2;
	my $join = one_of('JOIN', 'LEFT JOIN');
	my $union = "SELECT $COLUMNS FROM $x UNION ALL SELECT id + 60, k, r, v, at FROM $y";
	my $simple = $self->add_view('simple', "SELECT $COLUMNS, mark FROM $x WHERE v > 3", $x);

	$simple->{$_} = $self->relation($x)->{$_} for qw(key rules);
	$self->add_view('joined',
		"SELECT x.id, y.k, x.r, x.v + y.v AS v, x.at FROM $y x $join a y ON y.id = x.r", $y, 'a');
	$self->add_view('united', $union, $x, $y);
	$self->add_view('grouped',
		'SELECT min(id) AS id, k, max(r) AS r, sum(v)::int AS v, max(at) AS at'
		  . " FROM $y GROUP BY k", $y);
	$self->add_view('marked',
		'SELECT ' . one_of('gen_random_uuid()', 'now()') . "::text AS mark, * FROM ($union) u",
		$x, $y);
	return;
}

# A view of d that takes INSERT and DELETE through rules or a trigger.
sub add_writable_view
{
	my ($self) = @_;
	my $view = $self->add_view('front', "SELECT $COLUMNS FROM d OFFSET 0", 'd');
	my $insert = "INSERT INTO d ($COLUMNS) VALUES (NEW.id, NEW.k, NEW.r, NEW.v, NEW.at)";
	my $delete = 'DELETE FROM d WHERE id = OLD.id';

	$view->{key} = $self->relation('d')->{key};
	if (chance(40))
	{
		return $self->add_trigger('put', 'INSTEAD OF INSERT OR DELETE ON front FOR EACH ROW',
			"IF TG_OP = 'DELETE' THEN $delete; RETURN OLD; END IF; $insert; RETURN NEW;");
	}
	$view->{rules} = 1;
	return $self->add(
		"CREATE RULE take AS ON DELETE TO front DO INSTEAD $delete;",
		'CREATE RULE put AS ON INSERT TO front DO INSTEAD '
		  . one_of($insert, 'UPDATE d SET v = v + 1 WHERE k = NEW.k') . ';');
}

# Each table has a stable function that sums it up for a value of k.
sub add_functions
{
	my ($self) = @_;

	for my $name (@TABLES)
	{
		my $query = "SELECT coalesce(sum(v), 0)::int % 100 FROM $name WHERE k = \$1 + " . between(0, 1);

		$self->add("CREATE FUNCTION total_of_$name(int) RETURNS int STABLE "
			  . one_of('', 'PARALLEL SAFE ') . 'LANGUAGE '
			  . one_of("sql RETURN ($query)", "sql AS '$query'",
				"plpgsql AS 'BEGIN RETURN ($query); END'",
				"plpgsql AS 'DECLARE n int; BEGIN EXECUTE ''$query'' INTO n USING \$1; RETURN n; END'")
			  . ';');
	}
	my $name = $self->{rows_of} = one_of(@TABLES);

	return $self->add('CREATE FUNCTION rows_of(int) RETURNS SETOF held STABLE LANGUAGE sql AS'
		  . " 'SELECT $COLUMNS FROM $name WHERE id % 3 <> \$1';");
}

# The view "contents" has a line for each row: its values, its n and its mark.
sub add_contents
{
	my ($self) = @_;
	my @branches;

	for my $table (map { $self->relation($_) } @TABLES)
	{
		push @branches, sprintf
		  "SELECT '%s', concat(ROW(%s, pos, touched IS NOT NULL%s), '|', %s, '|', mark) FROM %1\$s",
		  $table->{name}, $COLUMNS, $table->{generated} ? ', g' : '', $table->{numbered} ? 'n' : "''";
	}
	push @branches, map { "SELECT '$_', $_ || '||' FROM $_" } qw(audit tally);
	return $self->add('CREATE VIEW contents (name, line) AS ' . join("\n  UNION ALL ", @branches) . ';');
}

# Gives the tables their first rows, with no trigger or rule firing.
sub restore_sql
{
	my ($self, @names) = @_;

	return $self->reorder_sql('', @names);
}

# The same, with an ORDER BY for the stored rows, which it may call "s".
sub reorder_sql
{
	my ($self, $order_by, @names) = @_;
	my $sql = 'SET session_replication_role = replica';

	for my $name (@names)
	{
		my $table = $self->relation($name);

		$sql .= "\\; DELETE FROM $name";
		$sql .= '\; INSERT INTO tally VALUES (0)' if $name eq 'tally';
		next if !$table;

		my $columns = "$COLUMNS, pos" . ($table->{numbered} ? ', n' : '');

		$sql .= "\\; INSERT INTO $name ($columns) OVERRIDING SYSTEM VALUE"
		  . " SELECT $columns FROM ${name}_saved s$order_by";
	}
	return "$sql\\; RESET session_replication_role;";
}

# Sets the sequences back, and lets passes() pass.
sub rewind_sql
{
	my ($self) = @_;

	return 'SELECT FROM ' . join(', ', "setval('fuse', -1) fuse", "setval('batches', 1) batches",
		map { "setval('${_}_n_seq', $FIRST_DRAWN, false) $_" }
		  grep { $self->relation($_)->{numbered} } @TABLES) . ';';
}

1;
