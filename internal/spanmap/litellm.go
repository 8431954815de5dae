package spanmap

// liteLLM is LiteLLM and its proxy. The end user is the customer for whom a call is made, not the owner of the key.
var liteLLM = convention{
	user: rules{{54, truthy(
		"litellm.end_user.id", "litellm.metadata.user_api_key_end_user_id", "metadata.user_api_key_end_user_id")}},
}
