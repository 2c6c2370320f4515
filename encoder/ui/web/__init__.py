"""The server: routes, logins, uploads and downloads."""
