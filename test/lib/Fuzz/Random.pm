# Random choices.  All of them come from rand(), so srand() fixes them.
package Fuzz::Random;

use strict;
use warnings;

use Digest::MD5 qw(md5);
use Exporter qw(import);
use List::Util qw(pairkeys pairs sum);

our @EXPORT_OK = qw(seed_with chance between one_of weighted);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# Neighbouring seeds of rand() begin alike, so a digest spreads them first.
sub seed_with
{
	my ($text) = @_;

	srand unpack 'N', md5($text);
	return;
}

sub chance
{
	my ($percent) = @_;

	return rand(100) < $percent ? 1 : 0;
}

# Both ends are included.
sub between
{
	my ($low, $high) = @_;

	return $low + int rand($high - $low + 1);
}

sub one_of
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

# Takes pairs of a weight and a choice.  A choice that is code is called, so
# that only the chosen one draws numbers and has effects.
sub weighted
{
	my (@list) = @_;
	my $point = rand sum(pairkeys @list);

	for my $pair (pairs @list)
	{
		my ($weight, $choice) = @$pair;

		next if ($point -= $weight) >= 0;
		return ref $choice eq 'CODE' ? $choice->() : $choice;
	}
	die "no choice has a weight\n";
}

1;
