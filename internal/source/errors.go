package source

import (
	"errors"
	"fmt"
	"io/fs"
)

// Reason classifies a failure. The values are fit for a condition's reason.
type Reason string

// The reasons for which a repository cannot be read.
const (
	InvalidURL           Reason = "InvalidURL"
	InvalidCredentials   Reason = "InvalidCredentials"
	InvalidPath          Reason = "InvalidPath"
	AuthenticationFailed Reason = "AuthenticationFailed"
	HostUntrusted        Reason = "HostUntrusted"
	HostNotAllowed       Reason = "HostNotAllowed"
	RepositoryNotFound   Reason = "RepositoryNotFound"
	EmptyRepository      Reason = "EmptyRepository"
	RefNotFound          Reason = "RefNotFound"
	RevisionNotFound     Reason = "RevisionNotFound"
	FileNotFound         Reason = "FileNotFound"
	Incomplete           Reason = "CheckoutIncomplete"
	Timeout              Reason = "SourceTimeout"
	Unavailable          Reason = "SourceUnavailable"
)

// Error is a failure with its cause and remedy. Its text holds no credential,
// and reads the same each time the same thing goes wrong.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is makes a missing file match fs.ErrNotExist.
func (e *Error) Is(target error) bool { return target == fs.ErrNotExist && e.Reason == FileNotFound }

// Errorf builds an Error.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ReasonOf classifies any error; those from elsewhere count as Unavailable.
func ReasonOf(err error) Reason {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Reason
	}
	return Unavailable
}
