//! `salaam auth`: credentials, which are files of this user's and need no service.

mod login;
mod logout;
mod set;
mod status;

commands! {
    /// Save an API key, from a hidden prompt or standard input
    Set => set,
    /// Set a provider up in its own way: a sign-in, or a key
    Login => login,
    /// Show where each credential comes from, and no secret
    Status => status,
    /// Remove a saved credential
    Logout => logout,
}
