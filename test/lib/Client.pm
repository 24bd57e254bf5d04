# A Session that outlives errors, and is not waited for when a test ends.
package Client;

use strict;
use warnings;

use parent 'Session';

sub new
{
	my ($class, $node) = @_;

	return $class->SUPER::new('-d', $node->connstr('postgres'),
		'-v', 'ON_ERROR_STOP=0');
}

# Sends one statement.  finish() then returns its output and its SQLSTATE.
sub attempt
{
	my ($self, $sql) = @_;

	return $self->begin("$sql;\n\\echo :SQLSTATE");
}

sub sqlstate_of
{
	my ($self, $sql) = @_;

	return $self->attempt($sql)->finish;
}

sub DESTROY
{
	my ($self) = @_;

	kill 'KILL', $self->{pid};
	return $self->SUPER::DESTROY;
}

1;
