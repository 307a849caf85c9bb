"""The REST API. It only translates: every route names the use case that checks access and writes the audit entry."""
