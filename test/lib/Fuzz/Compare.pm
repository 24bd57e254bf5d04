# Compares the contents of a schema's tables as multisets, leaving out what SQL
# does not determine.
#
# Contents are a hash that has, for each table with rows, the sorted lines of the
# view "contents" in one string.
package Fuzz::Compare;

use strict;
use warnings;

use Exporter qw(import);
use List::Util qw(minstr uniq);

use Fuzz::Schema;

our @EXPORT_OK = qw(contents_source contents_sql parse_contents changed_tables differences);

# The relation of all lines, with or without the table that a run has created.
sub contents_source
{
	my ($with_made) = @_;

	return 'contents' if !$with_made;
	return "(TABLE contents UNION ALL SELECT 'made', made || '||' FROM made) contents";
}

sub contents_sql
{
	my ($with_made) = @_;

	return q{SELECT 'rows of ' || name || ' ' || string_agg(line, ';' ORDER BY line COLLATE "C") FROM }
	  . contents_source($with_made) . ' GROUP BY name;';
}

sub parse_contents
{
	my ($output) = @_;

	return { $output =~ /^rows of (\w+) (.*)$/mg };
}

sub changed_tables
{
	my ($old, $new) = @_;

	return grep { ($old->{$_} // '') ne ($new->{$_} // '') } uniq sort(keys(%$old), keys %$new);
}

# A mark's value differs between executions, but not which rows share it.  So it
# is named after the first of those rows, and their number.
sub rename_marks
{
	my ($rows) = @_;
	my %sharers;

	push @{ $sharers{ $_->{mark} } }, $_ for grep { $_->{mark} ne '' } @$rows;
	for my $group (values %sharers)
	{
		my $name = @$group . ' like ' . minstr(map { $_->{values} } @$group);

		$_->{mark} = $name for @$group;
	}
	return;
}

# Removes from the rows what is open about their drawn numbers, and returns lines
# for what is not.  Fuzz::Script explains the kinds of numbering.
sub detach_numbers
{
	my ($rows, $numbering) = @_;
	my @drawn = sort { $a->{n} <=> $b->{n} }
	  grep { $_->{n} ne '' && $_->{n} >= $Fuzz::Schema::FIRST_DRAWN } @$rows;
	my @numbers = map { $_->{n} } @drawn;

	return if $numbering eq 'exact';
	$drawn[$_]{n} = $numbering eq 'order' ? "drawn $_" : 'drawn' for 0 .. $#drawn;
	return map { "number $_" } @numbers if $numbering eq 'set';
	return scalar(uniq @numbers) . ' different numbers';
}

sub determined_lines
{
	my ($text, $numbering) = @_;
	my @rows;

	for my $line (split /;/, $text // '')
	{
		my ($values, $n, $mark) = split /\|/, $line, 3;

		push @rows, { values => $values, n => $n, mark => $mark };
	}
	rename_marks(\@rows);

	my @numbers = detach_numbers(\@rows, $numbering);

	return @numbers, map { "$_->{values}|$_->{n}|$_->{mark}" } @rows;
}

# Describes each row that the two contents do not have equally often.
sub differences
{
	my ($script, $expected, $got) = @_;
	my @found;

	for my $name (changed_tables($expected, $got))
	{
		my $numbering = $script->numbering($name);
		my %surplus;

		$surplus{$_}-- for determined_lines($expected->{$name}, $numbering);
		$surplus{$_}++ for determined_lines($got->{$name}, $numbering);
		push @found, map { sprintf '%s has %+d of %s', $name, $surplus{$_}, $_ }
		  grep { $surplus{$_} } sort keys %surplus;
	}
	return @found;
}

1;
