# A psql process that stays connected, so that timings leave out its start.
package Session;

use strict;
use warnings;

use IPC::Open2;

my $END_MARK = '-- end of output --';

sub new
{
	my ($class, @arguments) = @_;
	my $pid = open2(my $out, my $in,
		qw(psql -X -q -A -t -v ON_ERROR_STOP=1), @arguments);

	$in->autoflush(1);
	return bless { pid => $pid, in => $in, out => $out }, $class;
}

# Sends statements or psql commands, and does not wait for them.
sub begin
{
	my ($self, $sql) = @_;

	print { $self->{in} } "$sql\n;\n\\echo '$END_MARK'\n";
	return $self;
}

# Waits for what begin() has sent, and returns its output.
sub finish
{
	my ($self) = @_;
	my @lines;

	while (my $line = readline $self->{out})
	{
		chomp $line;
		return join "\n", @lines if $line eq $END_MARK;
		push @lines, $line;
	}
	die "psql has ended\n";
}

sub query
{
	my ($self, $sql) = @_;

	return $self->begin($sql)->finish;
}

sub DESTROY
{
	my ($self) = @_;

	local $? = 0;
	close $self->{in};
	waitpid $self->{pid}, 0;
	return;
}

1;
