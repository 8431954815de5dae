package spanmap

// openLIT is OpenLIT, which adds keys of its own under gen_ai.
var openLIT = convention{
	user: rules{
		{56, truthy("gen_ai.user.id")},
		// These hold the request's user parameter, which is meant for the provider and is often a hash.
		{91, truthy("gen_ai.request.user", "gen_ai.user")},
	},
	session: rules{{57, truthy("gen_ai.session.id")}},
}
