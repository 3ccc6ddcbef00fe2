package v1alpha1

// LatestAttempt returns the delivery's newest build, or nil if it has none.
func (s *ProjectDeliveryStatus) LatestAttempt() *Attempt {
	var latest *Attempt
	if s.Continuous != nil {
		latest = s.Continuous.Attempt
	}
	// A delivery that has changed its mode keeps the attempts of both.
	if n := len(s.Points); n > 0 && (latest == nil || s.Points[n-1].Number > latest.Number) {
		latest = &s.Points[n-1]
	}
	return latest
}
