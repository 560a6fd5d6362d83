package providers

// AccountHolder is a Provider whose credentials are for one of its cloud's many accounts.
type AccountHolder interface {
	// Account names the one in which the next instance or volume would be made, as their refs will. It makes
	// no call, so it is empty until the provider has signed in.
	Account() string
}

// AccountOf is empty if the provider has no accounts, or does not know its own.
func AccountOf(provider Provider) string {
	holder, holds := provider.(AccountHolder)
	if !holds {
		return ""
	}
	return holder.Account()
}
