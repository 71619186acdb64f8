//! A checkout and its workspace, on which rounds are played.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use crabbox_testbed::{Checkout, Fault, Node, Outcome, Running, Testbed, Tree, noise, wait_until};

use crate::edit::Edit;
use crate::round::{Blow, Moment, Round, Step};
use crate::witness::{View, Witness};

/// About what a sync of a few edits sends.
const SMALL_SYNC: usize = 2000;

pub struct Site<'a> {
    bed: &'a Testbed,
    has_link: bool,
    app: Checkout,
    workspace: PathBuf,
    witness: Witness,
    /// What the box holds, if the last run left no doubt.
    synced: Option<Tree>,
    /// Paths that were made on the box, and so may stay.
    strays: BTreeSet<PathBuf>,
    /// Rounds that ended without a record. Their commands may yet make one.
    unseen: Vec<(u64, View, BTreeSet<PathBuf>)>,
    usual_time: Duration,
}

impl<'a> Site<'a> {
    pub fn new(bed: &'a Testbed, has_link: bool) -> Self {
        let app = bed.repo("app", "put a b/a b/c/a");
        app.sh("git branch topic; git update-ref refs/remotes/origin/main main");
        bed.box_home().write(".gitconfig", fs::read(bed.home().path().join(".gitconfig")).unwrap());
        let workspace = bed.box_path(app.sync().path());
        let witness = Witness::new(bed.root().path().join("seen"));
        let (synced, usual_time) = (Some(app.git_tree()), Duration::ZERO);
        Self { bed, has_link, app, workspace, witness, synced, strays: BTreeSet::new(), unseen: vec![], usual_time }
    }

    /// Says in a few words how the round ended.
    pub fn play(&mut self, number: u64, round: &Round) -> String {
        self.drift(&round.drift);
        self.edit(number, round);
        let view = View::of(&self.app);
        self.witness.prepare(number);
        let outcome = self.run(number, round);

        let succeeded = outcome.as_ref().is_some_and(|outcome| outcome.code == Some(0));
        let starts = self.witness.starts(number);
        assert!(starts <= 1, "the command started {starts} times: {outcome:?}");
        let seen = self.witness.judge(number, &view, &self.strays);
        assert!(seen.is_some() || !succeeded, "the command left no record: {outcome:?}");
        self.synced = succeeded.then(|| view.tree.clone());
        match seen {
            Some(strays) => self.strays = strays,
            None => self.unseen.push((number, view, self.strays.clone())),
        }
        if round.git_on_box.is_some() {
            // Git may have written any file that it tracks there.
            self.strays.extend(Tree::read(&self.workspace).0.into_keys());
        }

        let blow = round.blow.map_or(Blow::None, |(blow, _)| blow);
        let Some(outcome) = outcome else { return format!("{blow:?}: started {starts}") };
        if succeeded {
            outcome.prints("seen\n");
            return format!("{blow:?}: exit 0");
        }
        assert!(blow != Blow::None && matches!(outcome.code, Some(5..=7)), "{outcome:?}");
        let code = outcome.code.unwrap_or_default();
        assert!(code == 7 || starts == 0, "the command ran, and this does not say that it may have: {outcome:?}");
        outcome.fails(code, &[]);
        format!("{blow:?}: exit {code}")
    }

    /// Everything must end with the checkout, after which no command can start late.
    pub fn finish(&mut self) {
        self.app.sync();
        fs::remove_dir_all(self.app.path()).unwrap();
        crate::leaks::await_none(self.bed);
        self.witness.assert_none_ran_twice();
        for (number, view, strays) in &self.unseen {
            self.witness.judge(*number, view, strays);
        }
    }

    fn drift(&mut self, edits: &[Edit]) {
        // After a crash an earlier sync or command may still be at work, and would be blamed for the edits.
        let Some(synced) = &self.synced else { return };
        if edits.is_empty() {
            return;
        }
        edits.iter().for_each(|edit| edit.apply(&self.workspace));
        let mut found = Tree::read(&self.workspace).0;
        found.retain(|path, node| *node == Node::EmptyFolder || !synced.0.contains_key(path));
        self.strays = found.into_keys().collect();
    }

    fn edit(&self, number: u64, round: &Round) {
        // Fixed dates give the same commits on every run of a seed.
        let date = format!("{} +0000", 1_700_000_000 + number);
        let git = self.app.with_env("GIT_AUTHOR_DATE", &date).with_env("GIT_COMMITTER_DATE", &date);
        for step in &round.steps {
            match step {
                Step::Edit(edit) => edit.apply(self.app.path()),
                Step::Git(script) => drop(git.spawn_sh(&format!("set +e; {script}")).finish()),
            }
        }
        // The command copies whatever its patterns match, and fails if one matches nothing.
        self.app.write("spare", "");
        self.app.write(".noise", noise(number, round.noise));
    }

    /// There is no outcome if the client was killed.
    fn run(&mut self, number: u64, round: &Round) -> Option<Outcome> {
        let mut script = self.witness.script(number);
        if let Some(git) = round.git_on_box {
            script += &format!("; ({git}) >/dev/null 2>&1 || true");
        }
        let Some((blow, moment)) = round.blow else {
            let start = Instant::now();
            let outcome = self.app.run(&["--quiet"], &script);
            self.usual_time = (self.usual_time * 3 + start.elapsed()) / 4;
            return Some(outcome);
        };
        let share = if let Moment::Sent(share) | Moment::Elapsed(share) = moment { share } else { 0.0 };
        let bytes = ((round.noise + SMALL_SYNC) as f32 * share) as usize;
        // If the link goes too before the box hears of a killed client, its command holds the workspace for the grace.
        let app = self.app.with_env("CRABBOX_LINK_GRACE", if blow == Blow::KillClient { "2s" } else { "30s" });
        let start = |script: &str| app.spawn_run(&["--quiet"], script);

        if blow == Blow::FillDisk {
            return Some(self.with_room_for(bytes * 8, || start(&script).finish()));
        }
        let running = match moment {
            Moment::BeforeTheRun if blow != Blow::KillClient => {
                self.strike(blow, None);
                return Some(start(&script).finish());
            }
            Moment::Sent(_) if self.has_link => {
                self.bed.link().fail_after(bytes, Fault::Silence);
                let mut running = start(&script);
                wait_until("the sync is under way", || !self.bed.link().is_armed() || running.has_exited());
                running
            }
            Moment::InTheCommand => {
                let running = start(&format!("{script}; cat"));
                running.await_output("seen");
                running
            }
            _ => {
                let running = start(&script);
                thread::sleep(self.usual_time.mul_f32(share));
                running
            }
        };
        let survivor = self.strike(blow, Some(running));
        if self.has_link {
            self.bed.link().restore();
        }
        survivor.map(Running::finish)
    }

    fn strike(&self, blow: Blow, client: Option<Running>) -> Option<Running> {
        match blow {
            Blow::KillClient => return None,
            Blow::Kill(role) => drop(self.bed.kill(role)),
            Blow::CutLink => self.bed.link().cut(),
            Blow::None | Blow::FillDisk => {}
        }
        client
    }

    fn with_room_for(&self, bytes: usize, run: impl FnOnce() -> Outcome) -> Outcome {
        let path = self.bed.box_path(&self.bed.work_root()).join("filler");
        let mut filler = File::create(&path).unwrap();
        let mut zeros = io::BufReader::with_capacity(1 << 20, File::open("/dev/zero").unwrap().take(1 << 30));
        assert_eq!(io::copy(&mut zeros, &mut filler).unwrap_err().kind(), io::ErrorKind::StorageFull);
        filler.set_len(filler.metadata().unwrap().len().saturating_sub(bytes as u64)).unwrap();
        let outcome = run();
        fs::remove_file(path).unwrap();
        outcome
    }
}
