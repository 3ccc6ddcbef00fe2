package limits

import (
	"errors"
	"strconv"
	"time"
)

// count and duration are flags that take no zero, which a user may mean as "no limit" and which would refuse everything.
type (
	count    int
	duration time.Duration
)

func (c *count) String() string { return strconv.Itoa(int(*c)) }

func (*count) Type() string { return "int" }

func (c *count) Set(text string) error {
	number, err := strconv.Atoi(text)
	if err != nil || number <= 0 {
		return errors.New("use a positive whole number")
	}
	*c = count(number)
	return nil
}

func (d *duration) String() string { return time.Duration(*d).String() }

func (*duration) Type() string { return "duration" }

func (d *duration) Set(text string) error {
	length, err := time.ParseDuration(text)
	if err != nil || length <= 0 {
		return errors.New("use a positive duration, such as 5s")
	}
	*d = duration(length)
	return nil
}
