//! Protected files and deliverables, read from the disk itself, so that no ignore rule can hide one.
//!
//! Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::protocol::{Coverage, Deliverable, Digest, Error, PlanSpec, Result};
use crate::workspace::{Folder, Snapshot, is_cache};

/// A cache folder is one entry, whose name ends in a slash: what is in it may change, but a new one could hide anything.
type Fingerprints = BTreeMap<String, String>;

fn is_file(path: &str) -> bool {
    !path.ends_with('/')
}

/// The folder as a plan found it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    /// `None` for a scheduled run that could not start.
    pub(super) snapshot: Option<Snapshot>,
    pub(super) coverage: Coverage,
    protected: Fingerprints,
    /// Files that appeared among the protected ones while a check ran, as it left them.
    made_by_checks: Fingerprints,
}

/// How the protected files differ from the baseline.
#[derive(Default)]
pub(super) struct Breaches {
    /// Changed, deleted or added.
    pub fatal: Vec<String>,
    /// Added, but ignored or once a check's own: most likely left by a test that the model ran.
    pub strays: Vec<String>,
}

impl Baseline {
    pub fn take(folder: &Folder, spec: &PlanSpec) -> Result<Self> {
        let protected = protected(folder.root(), spec)?;
        let mut unmatched = Vec::new();
        for (pattern, glob) in spec.protected.iter().zip(spec.protected_globs()?) {
            let set = GlobSet::new([glob]).map_err(Error::internal)?;
            if !protected.keys().any(|path| covers(&set, Path::new(path))) {
                unmatched.push(pattern.clone());
            }
        }
        let coverage = Coverage { protected_files: protected.keys().filter(|path| is_file(path)).count(), unmatched };
        Ok(Self { snapshot: Some(folder.snapshot()?), coverage, protected, made_by_checks: Fingerprints::new() })
    }

    pub(super) fn before_checks(&self, folder: &Folder, spec: &PlanSpec) -> Result<Breaches> {
        let now = protected(folder.root(), spec)?;
        let mut breaches = Breaches { fatal: self.altered(&now), strays: Vec::new() };
        let added = now
            .into_iter()
            .filter(|(path, print)| !self.protected.contains_key(path) && self.made_by_checks.get(path) != Some(print));
        for (path, _) in added {
            let listed = folder.paths()?.binary_search(&path).is_ok();
            if listed && !self.made_by_checks.contains_key(&path) {
                breaches.fatal.push(path)
            } else {
                breaches.strays.push(path)
            }
        }
        Ok(breaches)
    }

    /// Takes what is new as the checks' own, and returns the protected files that were changed or deleted.
    pub(super) fn after_checks(&mut self, root: &Path, spec: &PlanSpec) -> Result<Vec<String>> {
        let mut now = protected(root, spec)?;
        let altered = self.altered(&now);
        now.retain(|path, _| !self.protected.contains_key(path));
        self.made_by_checks.extend(now);
        Ok(altered)
    }

    fn altered(&self, now: &Fingerprints) -> Vec<String> {
        self.protected
            .iter()
            .filter(|(path, print)| is_file(path) && now.get(*path) != Some(print))
            .map(|(path, _)| path.clone())
            .collect()
    }
}

/// A pattern that matches a folder covers all that is in it.
fn covers(patterns: &GlobSet, path: &Path) -> bool {
    path.ancestors().any(|part| !part.as_os_str().is_empty() && patterns.is_match(part))
}

fn protected(root: &Path, spec: &PlanSpec) -> Result<Fingerprints> {
    let globs = spec.protected_globs()?;
    let set = GlobSet::new(&globs).map_err(Error::internal)?;
    let stem = |glob: &globset::Glob| {
        glob.glob().split('/').take_while(|part| !part.contains(['*', '?', '[', '{'])).collect::<PathBuf>()
    };
    let stems: BTreeSet<_> = globs.iter().map(stem).collect();
    let mut found = Fingerprints::new();
    for stem in stems {
        let (files, caches) = walk(&root.join(stem));
        let named = |file: &Path| {
            Some(file.strip_prefix(root).ok().filter(|path| covers(&set, path))?.to_string_lossy().into_owned())
        };
        found.extend(files.iter().filter_map(|file| Some((named(file)?, fingerprint(file)))));
        // Python leaves these beside every test that it runs.
        let caches = caches.iter().filter(|cache| !cache.ends_with("__pycache__"));
        found.extend(caches.filter_map(|cache| Some((named(cache)? + "/", String::new()))));
    }
    Ok(found)
}

/// The files, sorted, and the cache folders, which are not entered. Only `top` is followed if it links to a folder.
fn walk(top: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut files, mut caches, mut folders) = (Vec::new(), Vec::new(), vec![top.to_owned()]);
    if !top.is_dir() && top.symlink_metadata().is_ok() {
        files.push(top.to_owned());
    }
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            match entry.path() {
                path if !entry.file_type().is_ok_and(|kind| kind.is_dir()) => files.push(path),
                path if is_cache(&path) => caches.push(path),
                path => folders.push(path),
            }
        }
    }
    files.sort();
    (files, caches)
}

/// Covers the content, through any link, and whether it may be run.
fn fingerprint(file: &Path) -> String {
    let executable = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o100 != 0);
    let content = digest(file).map(|digest| digest.0).unwrap_or_default();
    format!("{content} {executable} {}", file.read_link().unwrap_or_default().display())
}

fn digest(file: &Path) -> Option<Digest> {
    let mut file = file.is_file().then(|| std::fs::File::open(file).ok())??;
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(Digest(hex::encode(hash.finalize()))),
            count => hash.update(&buffer[..count]),
        }
    }
}

/// A deliverable is a file with something in it, or a folder with such a file, that really lies in `root`.
pub(super) fn deliverables(root: &Path, spec: &PlanSpec) -> Vec<Deliverable> {
    let is_real = |file: &Path| {
        file.canonicalize().is_ok_and(|real| real.starts_with(root))
            && file.metadata().is_ok_and(|metadata| metadata.len() > 0)
    };
    let evidence = |path: PathBuf| match is_real(&path) {
        true if path.is_dir() => {
            let entry =
                |file: PathBuf| Some(format!("{}  {}\n", digest(&file)?, file.strip_prefix(&path).ok()?.display()));
            let listing: String = walk(&path).0.into_iter().filter(|file| is_real(file)).filter_map(entry).collect();
            (!listing.is_empty()).then(|| Digest::of(listing.as_bytes()))
        }
        true => digest(&path),
        false => None,
    };
    spec.deliverables
        .iter()
        .map(|path| Deliverable { path: path.clone(), sha256: evidence(root.join(path.trim())) })
        .collect()
}
